"""The bodies of requests and responses. FastAPI builds the OpenAPI description from them."""
