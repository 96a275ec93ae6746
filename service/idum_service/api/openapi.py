"""What FastAPI cannot know of the OpenAPI description: the fast path, examples and keys."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from idum.bundle.manifest import Manifest
from idum_service.api.fast_path.openapi import describe_fast_path
from idum_service.api.media_types import JSON
from idum_service.api.middleware import OPEN_PATHS
from idum_service.api.schemas.status import ErrorResponse


def describe(app: FastAPI, manifest: Manifest | None, needs_key: bool) -> dict[str, Any]:
    """The OpenAPI document, for the model in use, if there is one."""
    document = get_openapi(
        title=app.title, version=app.version, summary=app.summary, routes=app.routes
    )
    schemas = document["components"]["schemas"]
    schemas[ErrorResponse.__name__] = ErrorResponse.model_json_schema()
    fast_path = describe_fast_path(manifest.features if manifest else (), schemas)
    paths = document["paths"] = fast_path | document["paths"]
    for route, example in _examples(manifest).items():
        method, path = route.split()
        paths[path][method]["requestBody"]["content"][JSON]["example"] = example
    if needs_key:
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for path in paths.keys() - OPEN_PATHS:
            for operation in paths[path].values():
                operation["security"] = [{"key": []}]
    return document


def _examples(manifest: Manifest | None) -> Mapping[str, object]:
    """For each route, a request body that works with this model's features and arms."""
    features = {f.name: f.example for f in manifest.features} if manifest else {"orders": 3}
    users = [{"id": "example", "features": features}]
    offers = {arm: {"cost": 5} for arm in (manifest.arms if manifest else ["c5"])}
    return {
        "post /uplift": {"users": users},
        "post /assign": {"users": users, "offers": offers, "budget": 100},
        "put /campaigns/{name}": {"offers": offers, "budget": 50_000, "audience": 200_000},
        "post /campaigns/{name}/move": {"model": manifest and manifest.version},
        "post /campaigns/{name}/exclusions": {"ids": ["example"]},
        "post /campaigns/{name}/outcomes": {"outcomes": [{"id": "example", "outcome": 1}]},
        "post /campaigns/{name}/redemptions": {"id": "example", "order": "o-17", "basket": 82.5},
        "post /exclusions": {"ids": ["example"]},
        "put /users/{id}": {"features": features},
    }
