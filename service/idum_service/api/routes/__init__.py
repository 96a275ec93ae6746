"""The routes that FastAPI serves. Each takes a typed body, makes one call, and returns a model.

To add one, put its models in `api/schemas/` and a function on a router here. A new router is made
with `route_class=JsonRoute`, and listed in `create_app`.
"""
