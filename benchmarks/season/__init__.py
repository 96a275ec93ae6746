"""A season of weekly campaigns, each learnt from before the next. Scored by true profit."""
