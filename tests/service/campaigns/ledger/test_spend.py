"""Reserved, paid and overspent; and that only a report frees money."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from idum.errors import Conflict
from idum_service.campaigns.reporting.gauges import campaign_gauges
from idum_service.campaigns.reporting.status import CampaignStatus
from tests.support.logs import shop_users

DAY = 86_400
EAGER = shop_users(400).with_columns(recency=80)
DEFERRED = {"offers": {"c5": {"cost": 5, "charged": "on_conversion"}}, "holdout": 0, "explore": 0}


def issue(desk, **terms):
    """Reserves the whole budget of 100, and returns the 20 users who hold it."""
    desk.put(**DEFERRED | {"budget": 100, "audience": 100} | terms)
    return desk.mailed(EAGER[:100]).drop_nulls("offer")["user_id"].to_list()


def figures(desk):
    status = desk.status()
    assert status["spent"] == status["reserved"] + status["paid"]
    return status["reserved"], status["paid"], status["overspent"]


def test_a_reservation_waits_for_a_report_made_after_its_window(desk):
    got = issue(desk)
    assert figures(desk) == (100, 0, 0)
    desk.report(got[:10], [1] * 4 + [0] * 6)
    desk.now += 8 * DAY
    assert figures(desk) == (80, 20, 0)
    assert desk.mailed(EAGER[100:200])["cost"].sum() == 0
    desk.report(got[4:10], 0)
    assert figures(desk) == (50, 20, 0)
    desk.report(got[10:11], 1, complete=True)
    assert figures(desk) == (0, 25, 0)
    assert desk.mailed(EAGER[200:300])["cost"].sum() == 75


def test_late_conversions_are_true_spend_everywhere_with_the_excess_named(desk):
    first = issue(desk, ends=datetime.fromtimestamp(desk.now + 9 * DAY, UTC))
    desk.now += 8 * DAY
    desk.report(first, 0)
    desk.report(desk.mailed(EAGER[100:200]).drop_nulls("offer")["user_id"], 1)
    desk.now += 8 * DAY
    assert desk.report(first[:7], 1)["unfunded"] == 7
    expected = {"spent": 135, "reserved": 0, "paid": 135, "overspent": 35}
    (listed,) = [CampaignStatus.of(campaign, desk.now) for campaign in desk.ledger.all()]
    gauges = {s.name: s.value for gauge in campaign_gauges([listed]) for s in gauge.samples}
    for shown in (desk.status(), listed.model_dump(), desk.readout()):
        assert {name: shown[name] for name in expected} == expected
    assert {name: gauges[f"idum_campaign_{name}"] for name in expected} == expected
    assert desk.readout()["spend"] == desk.exported(True)["idum_cost"].sum() == 135
    desk.update(audience=500)
    desk.report(first[:2], 0)
    assert figures(desk) == (0, 125, 25)
    assert desk.update(budget=200).campaign.spend(desk.now).remaining == 75


def test_a_tiny_window_frees_nothing_unless_it_is_forced(light_desk):
    desk, got = light_desk, issue(light_desk)
    desk.update(outcome_window=1)
    desk.now += 60
    desk.report(got, 0, complete=True)
    assert desk.mailed(EAGER[100:200])["cost"].sum() == 0
    assert figures(desk) == (100, 0, 0)
    desk.update(force=True)
    desk.report(got, 0)
    assert figures(desk) == (0, 0, 0)


def test_setting_a_tiny_window_back_reserves_its_money_again(desk):
    got = issue(desk, outcome_window=1)
    assert "only 1 seconds" in desk.status()["notes"][0]
    desk.now += 60
    desk.report(got, 0)
    desk.update(outcome_window=7 * DAY)
    assert figures(desk) == (100, 0, 0)


@pytest.mark.parametrize("call", ["status", "assign", "report", "complete"])
def test_one_call_whose_clock_is_ahead_frees_nothing(light_desk, call):
    desk, got = light_desk, issue(light_desk)
    desk.report(got, 0)
    desk.now += 8 * DAY
    {
        "status": desk.status,
        "assign": lambda: desk.ask(EAGER[100:101]),
        "report": lambda: desk.report(got, 0),
        "complete": lambda: desk.report([], 0, complete=True),
    }[call]()
    desk.now -= 8 * DAY
    assert desk.mailed(EAGER[200:300])["cost"].sum() == 0
    assert figures(desk) == (100, 0, 0)


def test_one_call_whose_clock_is_behind_closes_no_window_early(light_desk):
    desk = light_desk
    desk.now -= 8 * DAY
    desk.put(**DEFERRED, budget=100, audience=100)
    desk.now += 8 * DAY
    for user in (398, 399):
        desk.ask(EAGER[user].with_columns(recency=1))
    desk.now -= 8 * DAY
    ids = desk.mailed(EAGER[:100])["user_id"]
    desk.now += 8 * DAY
    desk.report(ids, 0)
    assert (figures(desk), len(desk.exported())) == ((100, 0, 0), 0)


def test_a_wrong_clock_leaves_no_mark_on_later_decisions(light_desk):
    desk = light_desk
    desk.put(ends=datetime.fromtimestamp(desk.now + 400 * DAY, UTC))
    for jump in (365 * DAY, 500 * DAY):
        desk.now += jump
        desk.ask(EAGER[jump // DAY % 400])
        desk.now -= jump
    ids = desk.mailed(EAGER[:100])["user_id"]
    desk.now += 7 * DAY
    desk.report(ids, 0)
    assert (desk.status()["status"], len(desk.exported())) == ("running", 100)


@pytest.mark.parametrize("seed", range(3))
def test_the_figures_are_the_sums_of_the_ledger_whatever_happens(light_desk, seed):
    desk, rng = light_desk, np.random.default_rng(seed)
    offers = DEFERRED["offers"] | {"c10": {"cost": 10}}
    desk.put(offers=offers, budget=150, audience=40, explore=0.3, explore_budget=1)
    decided = desk.mailed(EAGER[:10])["user_id"].to_list()
    for step in range(1, 30):
        desk.now += rng.uniform(-2, 4) * DAY
        some = rng.choice(decided, 9, replace=False).tolist()
        desk.report(some, rng.random(9) < 0.3, complete=step % 7 == 0)
        if step % 5 == 0:
            desk.update(outcome_window=rng.uniform(1, 9) * DAY, force=step % 10 == 0)
        before = desk.status()
        spend = desk.ask(EAGER[: 10 * step + 10], reconsider=step % 3 == 0)["spend"]
        decided = EAGER["user_id"][: 10 * step + 10].to_list()
        assert spend <= before["remaining"]
        assert desk.status()["spent"] == before["spent"] + spend
    desk.now += 100 * DAY
    ledger = desk.exported(everything=True)
    is_paid = (pl.col("coupon") == "c10") | (pl.col("bought").fill_null(0) == 1)
    paid = ledger.filter(is_paid)["idum_cost"].sum()
    assert figures(desk) == (ledger["idum_cost"].sum() - paid, paid, max(0, paid - 150))


def test_a_budget_can_be_lowered_to_what_is_spent_and_no_further(desk):
    desk.put()
    spent = desk.ask(EAGER[:200])["spend"]
    with pytest.raises(Conflict, match="cannot go below"):
        desk.update(budget=spent - 1)
    assert desk.update(budget=spent).changed == {"budget": {"from": 2_000, "to": spent}}
    assert desk.ask(EAGER[200:])["spend"] == 0
