"""Whether today's users are those that a model learnt from, and whether that matters."""
