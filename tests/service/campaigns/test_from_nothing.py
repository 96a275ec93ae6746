"""Campaigns with no model, and offers that the model has never seen."""

import json

import numpy as np
import polars as pl
import pytest
import sqlalchemy as sa

from idum import IdumError
from idum.bundle.store import Store
from idum_service.campaigns import lifecycle
from idum_service.database.tables import decisions
from tests.support.logs import as_requested, shop_users
from tests.support.servers import service

USERS = shop_users(3_000)
OFFERS = {"c5": {"cost": 5}, "c10": {"cost": 10}}


def stored(desk):
    with desk.ledger.database.reading() as connection:
        rows = connection.execute(sa.select(decisions)).all()
    return {row.user_id: row for row in rows}


def test_with_no_model_the_budget_is_spread_over_files_requests_and_stored_users(desk, tmp_path):
    desk.store = Store(tmp_path / "empty")
    desk.put(budget=3_000, audience=3_002)
    desk.features.put({"kept": '{"tier":"gold"}'})
    odd = {"id": "odd", "features": {"tier": "new", "tags": ["a"], "visits": None}}
    assert desk.reasons([{"id": "kept"}, odd, {"id": "nobody"}])[2] == "unknown_user"
    first = desk.mailed(USERS[:1_500])
    assert first["cost"].sum() == pytest.approx(1_500, rel=0.2)
    assert desk.ask(USERS[1_500:])["model"] is None

    status = desk.status()
    assert 2_950 < status["spent"] <= 3_000
    assert status["issued"] == pytest.approx({"c5": 200, "c10": 200}, rel=0.2)
    assert (status["model"], status["explores_only"]) == (None, True)
    assert "no model" in status["notes"][0]
    rows = stored(desk)
    assert json.loads(rows["kept"].features) == {"tier": "gold"}
    assert json.loads(rows["odd"].features) == {"tier": "new", "visits": None}
    for user in as_requested(USERS[[0, -1]]):
        assert json.loads(rows[user["id"]].features) == user["features"]
    assert {(row.uplift, row.baseline) for row in rows.values()} == {(None, None)}


def test_a_campaign_with_no_model_moves_to_the_first_one(light_desk, tmp_path):
    desk, trained = light_desk, light_desk.store
    desk.store = Store(tmp_path / "empty")
    desk.put(audience=3_000, budget=4_000)
    desk.mailed(USERS[:1_000])
    desk.store = trained
    assert "selected" not in desk.reasons(USERS[1_000:1_500])
    lifecycle.move(desk.ledger, trained, "spring", None)
    assert "selected" in desk.reasons(USERS[1_500:])
    assert not desk.status()["explores_only"]


@pytest.mark.parametrize(("first", "then"), [(1.0, 37.5), (37.5, 1.0)])
def test_with_no_model_the_first_outcomes_settle_their_kind(light_desk, tmp_path, first, then):
    light_desk.store = Store(tmp_path / "empty")
    light_desk.put()
    ids = light_desk.mailed(USERS[:500])["user_id"]
    light_desk.report(ids[:1], then)
    light_desk.report(ids[:50], first)
    with pytest.raises(IdumError, match="yes or no"):
        light_desk.report(ids[50:100], then)


def test_an_empty_store_is_a_mistake_once_a_campaign_has_had_a_model(light_desk, tmp_path):
    light_desk.put()
    terms = {"offers": OFFERS, "budget": 10, "audience": 10}
    with pytest.raises(IdumError, match="no model in"):
        lifecycle.create(light_desk.ledger, Store(tmp_path / "typo"), "summer", terms)


@pytest.mark.parametrize("cost", [3, 7, 30])
def test_a_new_offer_is_tried_beside_the_known_ones(light_desk, cost):
    light_desk.put(offers=OFFERS | {"gift": {"cost": cost}}, audience=3_000, budget=3_000)
    made = light_desk.mailed(USERS).drop_nulls("offer")
    gifts = made.filter(offer="gift")
    assert 0.05 < gifts["cost"].sum() / made["cost"].sum() < 0.6
    assert gifts.select("reason", "uplift").unique().rows() == [("explore", None)]
    assert 'tried beside the others: "gift"' in light_desk.status()["notes"][0]


def test_explore_0_gives_nothing_at_random(light_desk):
    light_desk.put(offers=OFFERS | {"gift": {"cost": 2}}, audience=3_000, explore=0, holdout=0)
    assert "explore" not in light_desk.mailed(USERS)["reason"]
    chances = [json.loads(row.chances) for row in stored(light_desk).values()]
    assert {chance for each in chances for chance in each.values()} == {0, 1}


@pytest.mark.parametrize(
    ("offers", "cause"),
    [(["none"], "no offer"), ([" "], "1 to 64"), (["gift", "GIFT"], "twice"), (["cc10"], '"c10"')],
)
def test_a_new_offers_name_is_checked(light_desk, offers, cause):
    with pytest.raises(IdumError, match=cause):
        light_desk.put(offers={name: {"cost": 1} for name in offers})


def test_fields_that_the_model_does_not_read_are_kept_beside_its_own(light_desk):
    light_desk.put()
    users = USERS[:2].rename({"age": "AGE"}).with_columns(tier=pl.lit("gold"), tags=[1, 2])
    light_desk.mailed(users[:1])
    light_desk.ask(users[1:])
    for row in stored(light_desk).values():
        assert set(json.loads(row.features)) == {*USERS.columns, "tier"} - {"user_id"}
        assert np.isfinite(row.baseline)


def test_predictions_are_kept_for_the_held_out_but_never_shown_and_are_erased(desk):
    desk.put(holdout=0.5)
    for _ in range(2):
        answers = desk.ask(USERS[:300])["assignments"]
        assert all(("uplift" in answer) == bool(answer["offer"]) for answer in answers)
    held = next(row for row in stored(desk).values() if row.reason == "holdout" and row.intended)
    assert None not in (held.uplift, held.baseline)
    desk.features.delete(held.user_id)
    erased = stored(desk)[None]
    assert (erased.uplift, erased.baseline, erased.features) == (None, None, None)


def test_the_service_starts_with_no_model_and_runs_campaigns(tmp_path):
    with service(tmp_path / "empty", tmp_path) as client:
        users = as_requested(USERS[:500])
        refused = client.post("/uplift", json={"users": users[:1]})
        assert (refused.status_code, "no model yet" in refused.text) == (409, True)
        terms = {"offers": OFFERS, "budget": 500, "audience": 500}
        assert client.put("/campaigns/first", json=terms).json()["model"] is None
        answer = client.post("/assign", json={"campaign": "first", "users": users}).json()
        assert 450 < answer["spend"] <= 500
        for path in ("/openapi.json", "/readyz", "/campaigns/first/readout"):
            assert client.get(path).status_code == 200
        assert 'campaign="first"' in client.get("/metrics").text
