"""Rules leave the logged chances exact, and the readout unbiased."""

import hashlib
from copy import deepcopy

import numpy as np
import polars as pl
import pytest

from idum.bundle.store import Store
from idum.tables import Table
from idum.tables.export_columns import chance_column
from idum_service.campaigns.ledger import orders
from tests.support.logs import shop_users

DAY = 86_400
USERS = shop_users(12_000).with_columns(
    shop=pl.Series(["a", "b", "c"] * 4_000), keen=pl.col("recency") > pl.col("recency").median()
)
RULES = {
    "eligible": {"shop": ["a", "b"]},
    "limits": [{"where": {"shop": ["a"]}, "budget": 30}, {"offer": "c5", "count": 12}],
    "min_return": 0.004,
}
UNWATCHED = {"pause_on_ood": False, "pause_on_harm": False}


@pytest.mark.parametrize("exploration", [{}, {"explore": 0.4, "explore_budget": 0.5}])
def test_offers_go_out_as_often_as_their_chances_say(light_desk, exploration):
    """Too few users are expected, so that the limits fill and no price protects them."""
    first = light_desk.put(**RULES | exploration, budget=150, audience=40, holdout=0.2)
    logs = []
    for run in range(25):
        with light_desk.ledger.locked("spring") as (connection, campaign):
            connection.exec_driver_sql("DELETE FROM decisions")
            campaign.spent, campaign.state = 0, deepcopy(first.state)
            campaign.state.salt = hashlib.md5(b"%d" % run).digest()
        light_desk.ask(USERS[:60])
        light_desk.ask(USERS[60:150])
        logs.append(light_desk.exported(everything=True))
    log = pl.concat(logs)
    assert {"ineligible", "limit", "explore", "selected", "holdout"} <= set(log["idum_reason"])
    for offer in ("c5", "c10"):
        chance = pl.col(chance_column(offer))
        excess = (pl.col("coupon") == offer).cast(pl.Float64) - chance
        assert log.filter((pl.col("shop") == "c") & (chance > 0)).is_empty()
        for by in ((chance * 5).ceil(), pl.col("shop"), pl.col("keen")):
            groups = log.group_by(by).agg(off=excess.sum(), variance=(chance * (1 - chance)).sum())
            assert (groups["off"].abs() <= 4 * groups["variance"].sqrt()).all()


def offered(answers):
    return answers["offer"].is_not_null().to_numpy()


def test_a_later_campaign_with_a_cooldown_does_not_bias_the_readout(light_desk):
    """Each offer adds 10. The later campaign's would pass for the outcome with no offer."""
    first, later = light_desk, light_desk.beside("summer")
    first.store = later.store = Store(first.store.root.with_name("empty"))
    users = USERS[:4_000].select("user_id")
    first.put(budget=10_000, audience=4_000, holdout=0.2, **UNWATCHED)
    got = offered(first.mailed(users))
    first.now += DAY
    later.put(budget=20_000, audience=4_000, cooldown=14 * DAY)
    with later.ledger.locked("summer") as (_, campaign):
        campaign.state.salt = b"summer"
    answers = later.mailed(users)
    assert offered(answers).sum() > 1_000
    assert not (got & offered(answers)).any()
    usual = np.random.default_rng(0).uniform(20, 24, len(users))
    first.report(users["user_id"], usual + 10 * got + 10 * offered(answers))
    first.now += 7 * DAY
    assert first.readout()["incremental"]["estimate"] == pytest.approx(10 * got.sum(), rel=0.03)
    groups = later.readout()["groups"].values()
    assert sum(group["users"] for group in groups) == (answers["reason"] != "cooldown").sum()


def test_reconsidered_users_second_window_does_not_bias_the_readout(light_desk):
    """Each week 30% buy, or 40% of those who have just got an offer. Only orders are sent."""
    desk, rng = light_desk, np.random.default_rng(0)
    users = USERS.with_columns(recency=80)
    desk.put(budget=10_000, audience=len(users), holdout=0.3, explore=0, **UNWATCHED)
    caused = 0
    for week in range(2):
        answers = desk.mailed(users, reconsider=bool(week))
        got = offered(answers) & answers["new"].to_numpy()
        assert got.sum() > 500
        caused += 0.1 * got.sum()
        buyers = users.filter(rng.random(len(users)) < 0.3 + 0.1 * got)
        sales = Table(buyers.select("user_id", amount=1, time=int(desk.now + DAY)))
        desk.now += 8 * DAY
        orders.record(
            desk.ledger, "spring", orders.cells_of(sales, "user_id", "amount", "time", None)
        )
        desk.update(budget=200_000)
    gain = desk.readout()["incremental"]
    assert gain["low"] < caused < gain["high"] < 2 * caused
