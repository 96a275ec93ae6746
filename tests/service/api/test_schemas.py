"""The OpenAPI description comes from the code, and JSON keeps its meaning through FastAPI."""

import asyncio
import threading
from decimal import Decimal

import httpx
import pytest
from fastapi import APIRouter, FastAPI
from pydantic import BaseModel, field_validator

from idum_service.api.bodies import MAX_OBJECT_BYTES, MAX_VALUES, RequestBody
from idum_service.api.media_types import JSON
from idum_service.api.routing import JsonRoute
from tests.support.logs import as_requested, shop_users

NOT_JSON = {"get /metrics", "get /campaigns/{name}/decisions", "delete /users/{id}"}
NO_BODY = {"post /campaigns/{name}/pause", "post /campaigns/{name}/resume"}


@pytest.fixture(scope="module")
def document(client):
    return client.get("/openapi.json").json()


def untyped(schema, components, where):
    """Each part of a schema that would let anything through."""
    if schema is True or not schema:
        yield where
    elif "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        yield from untyped(components[name], components, name)
    elif choices := schema.get("anyOf") or schema.get("oneOf"):
        for choice in choices:
            yield from untyped(choice, components, where)
    elif schema.get("type") == "array":
        for item in schema.get("prefixItems") or [schema.get("items")]:
            yield from untyped(item, components, f"{where}[]")
    elif schema.get("type") == "object":
        for name, field in (
            schema.get("properties") or {"*": schema.get("additionalProperties")}
        ).items():
            yield from untyped(field, components, f"{where}.{name}")
    elif "type" not in schema:
        yield where


@pytest.mark.parametrize(
    "schema",
    [
        {},
        {"type": "object", "additionalProperties": True},
        {"type": "array", "items": {"type": "object"}},
        {"type": "object", "properties": {"a": {"title": "A"}}},
    ],
)
def test_a_vague_schema_is_noticed(schema):
    assert list(untyped(schema, {}, "here"))


def test_no_json_route_has_an_empty_or_untyped_schema(document):
    vague = []
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"{method} {path}"
            bodies = [operation["responses"][status] for status in ("4XX", "503")]
            if route not in NOT_JSON:
                bodies.append(operation["responses"]["200"])
            if method in ("put", "post") and route not in NO_BODY:
                bodies.append(operation["requestBody"])
            for body in bodies:
                schema = body["content"][JSON]["schema"]
                vague += untyped(schema, document["components"]["schemas"], route)
    assert vague == []


def test_every_field_of_an_allocation_is_described(client, document):
    offers = {"c5": {"cost": 5, "charged": "on_conversion"}}
    rule = {"offers": offers, "budget": 50, "value": 500, "force": True, "limits": [{"count": 9}]}
    sent = {"users": as_requested(shop_users(50)), **rule}
    described = document["components"]["schemas"]["AssignResponse"]["properties"]
    assert client.post("/assign", json=sent).json().keys() == described.keys()
    request = document["paths"]["/assign"]["post"]["requestBody"]["content"][JSON]["schema"]
    assert sent.keys() <= request["oneOf"][0]["properties"].keys()


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("PUT /users/a", "[" * (MAX_OBJECT_BYTES + 1), "at most 1,048,576 bytes"),
        ("PUT /campaigns/a", "[" * (MAX_OBJECT_BYTES + 1), "at most 1,048,576 bytes"),
        ("POST /campaigns/a/outcomes", "[" * (MAX_VALUES + 1), "The list is too long"),
        ("POST /campaigns/a/outcomes", '{"outcomes": [{"id": 1}]}', "outcomes[0].outcome: Field"),
        ("POST /campaigns/a/exclusions", "", "Invalid JSON"),
    ],
    ids=["features", "terms", "flood", "field", "empty"],
)
def test_limits_come_before_decoding_and_an_error_names_its_cause(client, route, body, cause):
    response = client.request(*route.split(), content=body, headers={"content-type": JSON})
    assert (response.status_code, response.json()["error"]) == (422, "invalid_request")
    assert cause in response.json()["detail"]


def test_a_body_is_checked_once_off_the_event_loop_and_money_stays_an_exact_number():
    threads = []

    class Order(RequestBody):
        cost: Decimal

        @field_validator("cost")
        @classmethod
        def note_thread(cls, cost):
            threads.append(threading.current_thread())
            return cost

    class Receipt(BaseModel):
        cost: Decimal

    router = APIRouter(route_class=JsonRoute)

    @router.post("/")
    def order(body: Order) -> Receipt:
        return Receipt(cost=body.cost)

    async def post():
        app = FastAPI()
        app.include_router(router)
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            return await client.post("http://localhost/", json={"cost": "999999999999.000001"})

    assert asyncio.run(post()).text == '{"cost":999999999999.000001}'
    assert len(threads) == 1
    assert threads[0] is not threading.current_thread()
