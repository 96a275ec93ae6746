"""The OpenAPI description, with examples that work for the model in use."""

from typing import Any

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import TypeAdapter

from idum.allocation import Rule
from idum.bundle.manifest import Manifest
from idum_service.api import schemas
from idum_service.api.fast_path.endpoints import Scores
from idum_service.api.fast_path.json_bodies import UpliftRequest
from idum_service.api.middleware import OPEN_PATHS
from idum_service.api.responses import SUMMARY
from idum_service.campaigns.terms import Terms
from idum_service.scoring.users import ARROW, JSON

REFERENCE = "#/components/schemas/"
_STREAM = {"schema": {"type": "string", "contentMediaType": ARROW}}
_QUERY = {
    "id": "With an Arrow body: the column of ids, if it is not `id`.",
    "rule": "With an Arrow body: what a JSON body has beside `users`, as JSON.",
}


def describe(app: FastAPI, manifest: Manifest, needs_key: bool) -> dict[str, Any]:
    """Routes read their own bodies, so those are described here."""
    features = {feature.name: feature.example for feature in manifest.features}
    users = [{"id": "example", "features": features}]
    offers = {arm: {"cost": 5} for arm in manifest.arms}
    spec = get_openapi(title=app.title, version=app.version, summary=app.summary, routes=app.routes)
    shapes = spec["components"]["schemas"]

    def schema(shape: Any) -> dict[str, Any]:
        described = TypeAdapter(shape).json_schema(ref_template=REFERENCE + "{model}")
        shapes.update(described.pop("$defs", {}))
        return described

    _, described = msgspec.json.schema_components(
        [UpliftRequest], ref_template=REFERENCE + "{name}"
    )
    shapes |= described
    shapes["User"]["properties"]["features"] |= {
        "properties": {
            f.name: {"type": ["number", "string", "boolean", "null"], "description": f"A {f.kind}."}
            for f in manifest.features
        },
        "required": [f.name for f in manifest.features if not f.optional],
    }
    uplift, assign = shapes["UpliftRequest"], [schema(Rule), schema(schemas.FromCampaign)]
    for rule in assign:
        rule["properties"] |= uplift["properties"]
        rule["required"] = [*rule.get("required", []), "users"]
    answers = schema(schemas.AssignAnswer | schemas.CampaignAnswer)
    spec["paths"] = {
        "/uplift": _direct(Scores.uplift, schema(schemas.UpliftAnswer), ["id"]),
        "/assign": _direct(Scores.assign, answers, ["id", "rule"]),
    } | spec["paths"]

    terms = schema(Terms)
    del terms["required"]  # A change gives only what changes.
    campaign, ids = "/campaigns/{name}", ["example"]
    bodies: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
        "post /uplift": (uplift, {"users": users}),
        "post /assign": ({"oneOf": assign}, {"users": users, "offers": offers, "budget": 100}),
        f"put {campaign}": (terms, {"offers": offers, "budget": 50_000, "audience": 200_000}),
        f"post {campaign}/move": (schema(schemas.MoveRequest), {"model": manifest.version}),
        f"post {campaign}/exclusions": (schema(schemas.ExclusionsRequest), {"ids": ids}),
        f"post {campaign}/outcomes": (
            schema(schemas.OutcomesRequest),
            {"outcomes": [{"id": ids[0], "outcome": 1}]},
        ),
        "put /users/{id}": (schema(schemas.UserRequest), {"features": features}),
    }
    for route, (body, example) in bodies.items():
        method, path = route.split()
        operation = spec["paths"][path][method]
        content = {JSON: {"schema": body, "example": example}}
        if ARROW in operation["responses"]["200"]["content"]:
            content[ARROW] = _STREAM
        operation["requestBody"] = {"required": True, "content": content}
    problem = {JSON: {"schema": schema(schemas.Problem)}}
    for path, operations in spec["paths"].items():
        for operation in operations.values():
            operation["responses"].pop("422", None)  # FastAPI's own shape, which is never sent.
            operation["responses"] |= {
                "4XX": {"description": "A mistake in the request.", "content": problem},
                "503": {"description": "Try again, after `Retry-After`.", "content": problem},
            }
            if needs_key and path not in OPEN_PATHS:
                operation["security"] = [{"key": []}]
    if needs_key:
        spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for unused in ("HTTPValidationError", "ValidationError"):
        shapes.pop(unused, None)
    return spec


def _direct(route: Any, answer: dict[str, Any], parameters: list[str]) -> dict[str, Any]:
    """For a route that the guard calls itself, and so FastAPI does not know."""
    summary = {"description": "With Arrow: the answer's other fields, as JSON."}
    operation = {
        "tags": ["Scores and offers"],
        "summary": route.__name__.title(),
        "description": route.__doc__,
        "operationId": route.__name__,
        "parameters": [
            {"name": name, "in": "query", "description": _QUERY[name], "schema": {"type": "string"}}
            for name in parameters
        ],
        "responses": {
            "200": {
                "description": "One row for each user, in order.",
                "headers": {SUMMARY: summary | {"schema": {"type": "string"}}},
                "content": {JSON: {"schema": answer}, ARROW: _STREAM},
            },
        },
    }
    return {"post": operation}
