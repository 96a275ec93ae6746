"""The OpenAPI description, with examples that work for the model in use."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from idum.bundle import Manifest
from idum_service.campaigns.terms import Terms
from idum_service.guard import OPEN_PATHS
from idum_service.schemas import (
    AssignRequest,
    CampaignRequest,
    ExclusionsRequest,
    MoveRequest,
    OutcomesRequest,
    UpliftRequest,
    UserRequest,
)


def describe(app: FastAPI, manifest: Manifest, needs_key: bool) -> dict[str, Any]:
    """Routes read their own bodies, so those are described here."""
    features = {feature.name: feature.example for feature in manifest.features}
    users = [{"id": "example", "features": features}]
    offers = {arm: {"cost": 5} for arm in manifest.arms}
    bodies: dict[tuple[str, str], tuple[type[BaseModel], dict[str, Any]]] = {
        ("/uplift", "post"): (UpliftRequest, {"users": users}),
        ("/assign", "post"): (AssignRequest, {"users": users, "offers": offers, "budget": 100}),
        ("/campaigns/{name}", "put"): (
            Terms,
            {"offers": offers, "budget": 50_000, "audience": 200_000},
        ),
        ("/campaigns/{name}/move", "post"): (MoveRequest, {"model": manifest.version}),
        ("/campaigns/{name}/exclusions", "post"): (ExclusionsRequest, {"ids": ["example"]}),
        ("/campaigns/{name}/outcomes", "post"): (
            OutcomesRequest,
            {"outcomes": [{"id": "example", "outcome": 1}]},
        ),
        ("/users/{id}", "put"): (UserRequest, {"features": features}),
    }
    spec = get_openapi(title=app.title, version=app.version, summary=app.summary, routes=app.routes)
    described: list[type[BaseModel]] = [CampaignRequest, *(shape for shape, _ in bodies.values())]
    references, shapes = models_json_schema(
        [(shape, "validation") for shape in described],
        ref_template="#/components/schemas/{model}",
    )
    spec["components"]["schemas"] |= shapes["$defs"]
    for (path, method), (shape, example) in bodies.items():
        schema = references[shape, "validation"]
        if shape is AssignRequest:
            schema = {"oneOf": [schema, references[CampaignRequest, "validation"]]}
        content = {"schema": schema, "example": example}
        spec["paths"][path][method]["requestBody"] = {
            "required": True,
            "content": {"application/json": content},
        }
    if needs_key:
        spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for path in spec["paths"].keys() - OPEN_PATHS:
            for operation in spec["paths"][path].values():
                operation["security"] = [{"key": []}]
    return spec
