"""The default model: two IDUM networks, one fitted to the outcomes and one to teachers."""
