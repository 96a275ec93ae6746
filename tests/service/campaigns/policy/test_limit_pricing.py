"""Limits are priced, and not only enforced; and a plan says what a campaign then does."""

import json

import polars as pl
import pytest

from benchmarks.campaigns import coupons
from benchmarks.campaigns.limits import share_of_hindsight
from idum.bundle.store import Store
from idum.errors import IdumError
from idum.tables import Table
from idum_service.campaigns.reporting.plan import plan
from tests.support.logs import shop_users

USERS = shop_users(6_000, draw=5)
RULES = {
    "offers": {"c5": {"cost": 5}, "c10": {"cost": 10}},
    "budget": 9_000,
    "eligible": {"channel": ["app", "web"]},
    "limits": [{"where": {"region": "north"}, "budget": 800}, {"offer": "c10", "count": 150}],
}


@pytest.mark.parametrize("case", [{}, {"kinds": 20}, {"daily": 0.08}])
def test_users_who_come_one_by_one_earn_nearly_what_hindsight_would(case):
    assert 0.96 < share_of_hindsight(2_000, **case) <= 1


def test_a_sorted_file_earns_what_the_batch_allocator_does(light_desk, model, monkeypatch):
    monkeypatch.setattr("idum_service.campaigns.assignment.files.CHUNK_USERS", 1_500)
    light_desk.put(**RULES, audience=len(USERS), holdout=0, explore=0)
    answers = light_desk.mailed(USERS.sort("region", "recency"))
    best = model.assign(USERS, id="user_id", terms=RULES)
    assert 0.99 * best.upper_bound < answers["uplift"].sum() <= best.upper_bound
    assert set(answers["reason"]) >= {"selected", "ineligible", "limit", "price"}


def test_a_plan_under_rules_holds_what_the_campaign_does(shell, tmp_path):
    USERS.write_csv(tmp_path / "users.csv")
    (tmp_path / "terms.json").write_text(json.dumps(RULES))
    promised = shell("plan", "--terms=terms.json", "--users=users.csv", "--json")["at_budget"]
    shell("create", "spring", "--terms=terms.json", f"--audience={len(USERS)}", "--cooldown=P14D")
    said = shell("assign", "spring", "users.csv", "--id=user_id", "--out=offers.csv")
    status = shell("status", "spring", "--json")
    made = pl.read_csv(tmp_path / "offers.csv")["offer"].count()
    assert promised["offers"] == pytest.approx(made, rel=0.03)
    assert promised["paid"] == pytest.approx(status["paid"], rel=0.02)
    assert [limit["used"] for limit in status["limits"]] == pytest.approx([800, 150], rel=0.03)
    assert status["cooldown"] == 14 * 86_400
    assert f"{status['limits'][1]['used']} of 150 offers" in said


def test_a_plan_with_conditions_needs_users_who_have_the_fields(store):
    bundle = Store(store).open()
    with pytest.raises(IdumError, match="--users"):
        plan(bundle, RULES | {"audience": 1_000})
    with pytest.raises(IdumError, match=r'"chanel", which no user has\. Did you mean "channel"'):
        plan(bundle, RULES | {"eligible": {"chanel": "app"}}, Table(USERS))


def test_coupons_that_cost_more_than_the_model_says_still_meet_the_budget(cost_model):
    store = Store(cost_model.path.parent)
    shop = coupons.Shop(calls=28, baskets=1.5, users=14_000, budget=4_000)
    result = coupons.run(store, shop, seed=1)
    assert 0.93 < result.granted <= 1
    assert result.refused < 0.03
