"""Mailings share a budget fairly, say what is left, and can give a second chance."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from idum_service.campaigns.assignment import files
from idum_training import simulate

DAY = 86_400
SHOP = simulate("shop", 8_000, draw=6)
USERS = SHOP.log.drop("week", "coupon", "bought")
TURNED_AWAY = pl.col("reason").is_in(["price", "budget"])


@pytest.mark.parametrize("days", [(0, 7, 14, 21), (0, 0, 0, 0), (24, 25, 26, 27), (0, 1, 2, 27)])
def test_equal_mailings_spend_equally_whenever_they_are_sent(light_desk, days):
    desk, start = light_desk, light_desk.now
    desk.put(budget=10_000, audience=8_000, ends=datetime.fromtimestamp(start + 28 * DAY, UTC))
    for day, users in zip(days, USERS.iter_slices(2_000), strict=True):
        desk.now = start + day * DAY
        assert desk.mailed(users)["cost"].sum() == pytest.approx(2_500, rel=0.1)
        assert desk.status()["on_pace"] == pytest.approx(float(desk.status()["spent"]), rel=0.1)


def test_those_turned_away_can_have_what_a_wrong_audience_left(desk, monkeypatch):
    monkeypatch.setattr(files, "CHUNK_USERS", 500)
    users = USERS[:2_000]
    desk.put(budget=3_000, audience=4_000)
    first = desk.mailed(users)
    (note,) = desk.status()["notes"]
    assert "is left, and 2,000 users" in note
    assert f"{len(first.filter(TURNED_AWAY)):,} users were turned away" in note
    desk.update(audience=2_000)
    assert desk.mailed(users).drop("new").equals(first.drop("new"))

    erased, excluded = first.filter(TURNED_AWAY).join(users, "user_id").top_k(2, by="recency")[:, 0]
    desk.features.delete(erased)
    desk.exclude([excluded])
    dry = desk.mailed(users, reconsider=True, dry_run=True)
    second = desk.mailed(users, reconsider=True)
    assert dry.equals(second)
    changed = first.filter(second["new"])
    assert changed.select(TURNED_AWAY).to_series().all()
    assert not {erased, excluded} & set(changed["user_id"])
    assert 2_950 < second["cost"].sum() == desk.status()["spent"] <= 3_000
    assert desk.status()["decided"] == 2_000
    assert desk.mailed(users).drop("new").equals(second.drop("new"))
    assert not set(desk.ask(users, reconsider=True)["new"]) & set(changed["user_id"])


@pytest.mark.parametrize(
    ("asked", "explore"), [("everyone", 0.3), ("the turned away", None), ("some of them", 0.3)]
)
def test_a_second_chance_leaves_the_log_and_the_readout_unbiased(light_desk, asked, explore):
    desk = light_desk
    desk.put(
        budget=4_000, audience=8_000, holdout=0.2, explore=explore, explore_budget=explore and 1
    )
    first = desk.mailed(USERS)
    away = USERS.filter(first.select(TURNED_AWAY).to_series())
    desk.update(budget=30_000)
    again = {"everyone": USERS, "the turned away": away, "some of them": away[::3]}[asked]
    assert desk.ask(again, reconsider=True)["spend"] > 5_000
    rows = desk.mailed(USERS).hstack(SHOP.truth[:, 1:])
    assert rows["reason"].eq("holdout").equals(first["reason"].eq("holdout"))

    effect = sum(rows["offer"].eq_missing(arm) * rows[f"uplift_{arm}"] for arm in ("c5", "c10"))
    desk.now += 7 * DAY
    luck = pl.Series(np.random.default_rng(0).random(8_000))
    desk.report(rows["user_id"], luck < rows["baseline"] + effect)
    extra = desk.readout()["incremental"]
    assert abs(extra["estimate"] - effect.sum()) < extra["high"] - extra["low"]

    # Among rows of like chances, each arm was given as often as those chances say.
    log = desk.exported().with_columns(idum_chance_none=1 - pl.sum_horizontal("^idum_chance_.*$"))
    for arm in ("none", "c5", "c10"):
        chance, got = pl.col(f"idum_chance_{arm}"), pl.col("coupon") == arm
        assert log.filter(got).select((chance - pl.col("propensity")).abs().max()).item() < 1e-9
        groups = log.group_by(chance.round(1)).agg(
            excess=(got - chance).sum().abs(), spread=(chance * (1 - chance)).sum().sqrt()
        )
        assert (groups["excess"] <= 4 * groups["spread"] + 1e-6).all()


def test_buyers_are_not_considered_again_and_their_share_is_no_gap(light_desk):
    desk, buyers = light_desk, USERS["user_id"][::10]
    desk.put(budget=10, audience=8_000, explore=0)
    eager = USERS.with_columns(recency=80)
    desk.mailed(eager)
    desk.now += 7 * DAY
    desk.report(buyers, 1)
    desk.update(budget=100_000)
    again = desk.mailed(eager, reconsider=True).filter("new")
    assert (len(again) > 6_000, again["user_id"].is_in(buyers.implode()).any()) == (True, False)
    assert (desk.readout()["refusal"], desk.readout()["open_windows"]) == (None, len(again))


def test_the_offers_of_a_run_that_was_cut_short_are_new_once(light_desk, monkeypatch):
    monkeypatch.setattr(files, "CHUNK_USERS", 100)
    light_desk.put()
    light_desk.ask(USERS[:10])
    light_desk.now += 1
    next(light_desk.mail(USERS[:300]))
    light_desk.now += 1
    assert light_desk.mailed(USERS[:300])["new"].to_list() == [False] * 10 + [True] * 290
    assert not light_desk.mailed(USERS[:300])["new"].any()
