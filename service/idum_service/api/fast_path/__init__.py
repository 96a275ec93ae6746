"""POST /uplift and POST /assign, which skip FastAPI."""
