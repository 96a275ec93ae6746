"""Score a request's users: find their features, encode them, and run the model."""
