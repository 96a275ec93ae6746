"""Users' stored features: the database holds the truth, and Redis only makes it fast."""
