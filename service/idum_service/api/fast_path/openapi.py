"""The OpenAPI description of /uplift and /assign, from the types that they read and write."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from pydantic import TypeAdapter

from idum.allocation import Rule
from idum.features.schema import Feature
from idum_service.api.fast_path.endpoints import FastPath
from idum_service.api.fast_path.json_bodies import UpliftRequest
from idum_service.api.media_types import ARROW, JSON
from idum_service.api.responses import ERROR_RESPONSES, SUMMARY_HEADER
from idum_service.api.schemas.fields import FEATURE_VALUE_SCHEMA
from idum_service.api.schemas.scores import (
    AssignResponse,
    FromCampaign,
    UpliftResponse,
)
from idum_service.campaigns.assignment.requests import CampaignAnswer

Node = dict[str, Any]
"""A part of an OpenAPI document."""
_REFERENCE = "#/components/schemas/"
_TEXT = {"schema": {"type": "string"}}
_ARROW_STREAM = {"schema": {"type": "string", "contentMediaType": ARROW}}
_QUERY = {
    "id": "With an Arrow body: the column of ids, if it is not `id`.",
    "rule": "With an Arrow body: what a JSON body has beside `users`, as JSON.",
}


def describe_fast_path(features: Sequence[Feature], components: Node) -> Node:
    """The two paths. The schemas that they refer to are added to `components`."""

    def schema_of(annotation: Any) -> Node:
        schema = TypeAdapter(annotation).json_schema(ref_template=_REFERENCE + "{model}")
        components.update(schema.pop("$defs", {}))
        return schema

    components.update(_user_schemas(features))
    uplift = components["UpliftRequest"]
    rules = [schema_of(Rule), schema_of(FromCampaign)]
    for rule in rules:
        rule["properties"] |= uplift["properties"]
        rule["required"] = [*rule.get("required", []), "users"]
    assignments = schema_of(AssignResponse | CampaignAnswer)
    return {
        "/uplift": _post(FastPath.uplift, ["id"], uplift, schema_of(UpliftResponse)),
        "/assign": _post(FastPath.assign, ["id", "rule"], {"oneOf": rules}, assignments),
    }


def _user_schemas(features: Sequence[Feature]) -> Node:
    """`UpliftRequest`, and `User` with these features."""
    _, schemas = msgspec.json.schema_components([UpliftRequest], ref_template=_REFERENCE + "{name}")
    schemas["User"]["properties"]["features"] |= {
        "properties": {
            feature.name: FEATURE_VALUE_SCHEMA | {"description": f"A {feature.kind}."}
            for feature in features
        },
        "required": [feature.name for feature in features if not feature.optional],
    }
    return schemas


def _post(
    endpoint: Callable[..., object], query: Sequence[str], request: Node, response: Node
) -> Node:
    summary = {"description": "With Arrow: the response's other fields, as JSON.", **_TEXT}
    success = {
        "description": "One row for each user, in order.",
        "headers": {SUMMARY_HEADER: summary},
        "content": {JSON: {"schema": response}, ARROW: _ARROW_STREAM},
    }
    operation = {
        "tags": ["Scores and offers"],
        "summary": endpoint.__name__.title(),
        "description": endpoint.__doc__,
        "operationId": endpoint.__name__,
        "parameters": [
            {"name": name, "in": "query", "description": _QUERY[name], **_TEXT} for name in query
        ],
        "requestBody": {
            "required": True,
            "content": {JSON: {"schema": request}, ARROW: _ARROW_STREAM},
        },
        "responses": {"200": success, **ERROR_RESPONSES},
    }
    return {"post": operation}
