"""The uplift models, and the one loop that fits them."""
