"""Effects drawn at random and laid over real customers, so that no model can know their form."""
