"""POST /uplift and POST /assign, which the middleware calls without going through FastAPI.

Scoring a user takes less time than FastAPI's routing and pydantic's models do, and these two routes
carry nearly all the traffic. So here a body is decoded with msgspec or Arrow, each user's features
stay raw bytes until the encoder reads them, and small requests that wait together are scored in
one call. That serves over three times as many one-user requests as a plain FastAPI handler;
docs/benchmarks.md has the figures.

The price is that FastAPI cannot describe these routes, so `openapi.py` does. Any other route
belongs in `api/routes/`.
"""
