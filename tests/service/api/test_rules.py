"""Conditions and limits in a rule for /assign."""

import json

import polars as pl
import pytest

from idum_service.api.media_types import ARROW
from tests.support.logs import as_requested, shop_users
from tests.support.rules import LIMITED, with_fields

USERS = with_fields(shop_users(60)).with_columns(user_id=pl.format("r{}", pl.int_range(60)))
SENT = as_requested(USERS)


def by_arrow(client, users, rule):
    query = {"id": "user_id", "rule": json.dumps(rule)}
    body = users.write_ipc_stream(None).getvalue()
    headers = {"content-type": ARROW, "accept": "application/json"}
    return client.post("/assign", content=body, params=query, headers=headers)


def test_sent_stored_and_arrow_users_get_the_offers_of_the_python_call(client, model):
    def rule(id_field):
        barred = {"where": {id_field: [f"r{i}" for i in range(11, 40, 2)]}, "count": 0}
        stock = {"where": {"shelf": ["a"]}, "budget": 22.5}
        return LIMITED | {"budget": 100, "limits": [barred, stock]}

    expected = model.assign(USERS, id="user_id", **rule("user_id"))
    assert {"selected", "ineligible", "limit"} <= set(expected.assignments["reason"])
    for user in SENT:
        client.put(f"/users/{user['id']}", json={"features": user["features"]}).raise_for_status()
    by_id = [{"id": user["id"]} for user in SENT]
    for answer in (
        client.post("/assign", json=rule("id") | {"users": SENT}),
        client.post("/assign", json=rule("id") | {"users": by_id}),
        by_arrow(client, USERS, rule("user_id")),
        by_arrow(client, USERS.select("user_id"), rule("user_id")),
    ):
        body = answer.raise_for_status().json()
        rows = [(row["offer"], row["reason"]) for row in body["assignments"]]
        assert rows == expected.assignments["offer", "reason"].rows()
        assert body["limits"][1] == {"where": {"shelf": ["a"]}, "budget": 22.5, "used": 20}


def test_users_who_are_all_unknown_get_their_reason(client):
    body = client.post("/assign", json=LIMITED | {"users": [{"id": "nobody"}]}).json()
    assert body["assignments"][0]["reason"] == "unknown_user"
    assert [limit["used"] for limit in body["limits"]] == [0, 0]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"eligible": {"shelve": ["a"]}}, "which no user has"),
        ({"eligible": {"shelf": {"min": 1}}}, '"a" is not a number'),
        ({"limits": [{"offer": "c7", "count": 1}]}, 'names the offer "c7"'),
        ({"limits": [{"per": "P1D", "count": 1}]}, "per is only for a campaign"),
        ({"cooldown": "P1D"}, "cooldown is only for a campaign"),
        ({"audience": 5}, "audience is only for a campaign"),
    ],
)
def test_a_rule_that_cannot_be_followed_is_a_422(client, more, message):
    rule = LIMITED | more
    for answer in (
        client.post("/assign", json=rule | {"users": SENT}),
        by_arrow(client, USERS, rule),
    ):
        assert answer.status_code == 422
        assert message in answer.json()["detail"]
