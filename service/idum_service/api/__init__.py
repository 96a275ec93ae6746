"""The HTTP service: the app, its middleware, its schemas and its routes."""
