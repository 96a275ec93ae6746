"""Outcomes of the wrong kind, or missing for one group, never reach a readout or a log."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from idum import IdumError
from idum.errors import Conflict
from idum.tables import Table
from idum_service.campaigns.ledger import outcomes
from idum_service.campaigns.reporting import readout_views
from idum_service.campaigns.reporting.export import Export
from idum_service.campaigns.reporting.readout import Readout
from idum_training import simulate

DAY = 86_400
SHOP = simulate("shop", 5_000, draw=4)
USERS = SHOP.log.drop("week", "coupon", "bought")
HELD, OFFERED = pl.col("reason") == "holdout", pl.col("offer").is_not_null()


def run(desk, **terms):
    """A campaign whose windows have closed, with what each user truly did."""
    desk.put(**{"audience": len(USERS), "budget": 10_000, "holdout": 0.2} | terms)
    rows = desk.mailed(USERS).hstack(SHOP.truth[:, 1:])
    desk.now += 7 * DAY
    effect = sum(pl.col("offer").eq_missing(arm) * pl.col(f"uplift_{arm}") for arm in ("c5", "c10"))
    luck = pl.Series(np.random.default_rng(0).random(len(rows)))
    return rows.with_columns(luck=luck, bought=luck < pl.col("baseline") + effect)


def send(desk, rows):
    """In place of whatever was sent before."""
    with desk.ledger.database.writing() as connection:
        connection.exec_driver_sql("UPDATE decisions SET outcome = NULL")
    desk.report(rows["user_id"], rows["bought"])


def retell(desk, **fields):
    """Say in the manifest that the model is of another kind."""
    (path,) = desk.store.root.glob("*/manifest.json")
    manifest = json.loads(path.read_text())
    manifest["validation"] |= fields.pop("validation", {})
    path.write_text(json.dumps(manifest | fields))


@pytest.mark.parametrize("outcome", [59.9, -3, 2, 0.5])
def test_an_amount_is_refused_where_the_outcome_is_yes_or_no(light_desk, outcome, monkeypatch):
    monkeypatch.setattr("idum_service.campaigns.ledger.recording.CHUNK_USERS", 10)
    light_desk.put()
    sales = light_desk.mailed(USERS[:50]).with_columns(sale=pl.Series([1.0] * 49 + [outcome]))
    with pytest.raises(IdumError, match='"bought" is yes or no'):
        outcomes.record_table(light_desk.ledger, "spring", Table(sales), "user_id", "sale")
    assert light_desk.readout()["refusal"] == "no_outcomes"


def test_yes_or_no_is_refused_where_the_outcome_is_an_amount(light_desk):
    retell(light_desk, outcome_kind="amount", validation={"outcome_spread": 30.0})
    light_desk.put()
    rows = light_desk.mailed(USERS[:50])
    for cells in ([1, 0] * 25, ["no"] * 49 + ["Yes"], [False] * 49 + [True]):
        sales = Table(rows.with_columns(sale=pl.Series(cells)))
        with pytest.raises(IdumError, match="is an amount"):
            outcomes.record_table(light_desk.ledger, "spring", sales, "user_id", "sale")
    assert light_desk.report(rows["user_id"], [1, 0, -20, 59.9, 0] * 10)["recorded"] == 50
    for id in rows["user_id"]:  # One at a time, nothing tells; together they do.
        light_desk.report([id], 1)
    assert light_desk.readout()["refusal"] == "wrong_outcome_kind"


def test_a_group_that_is_left_out_stops_the_readout_and_the_export(desk):
    rows = run(desk)
    stray = pl.col("user_id") == rows.filter(HELD, "bought")["user_id"][0]
    gaps = {
        "hold-out": ~HELD,
        "half of the hold-out": ~HELD | (pl.int_range(pl.len()) % 5 < 1),
        "all but a stray": OFFERED | stray,
        "non-recipients": OFFERED | HELD,
        "one offer": pl.col("offer").ne_missing("c10"),
    }
    for gap, kept in gaps.items():
        for sent in (rows.filter(kept), rows.filter(kept, "bought")):
            send(desk, sent)
            result = desk.readout()
            assert (result["verdict"], result["incremental"]) == (None, None), gap
            assert result["refusal"] in ("missing_outcomes", "recipients_only"), gap
            with pytest.raises(Conflict, match="false effect"):
                desk.exported()
    assert desk.exported(everything=True)["bought"].count() == len(sent)


def test_a_hold_out_that_was_filled_with_zeros_stops_the_export(light_desk):
    send(light_desk, run(light_desk).with_columns(bought=pl.col("bought") & ~HELD))
    assert light_desk.readout()["refusal"] == "missing_outcomes"
    with pytest.raises(Conflict, match="Zeros seem to stand"):
        light_desk.exported()


def test_amounts_in_cents_are_refused(light_desk):
    retell(light_desk, outcome_kind="amount", validation={"outcome_spread": 3.0})
    light_desk.put()
    ids = light_desk.mailed(USERS[:50])["user_id"]
    with pytest.raises(IdumError, match="not in cents"):
        light_desk.report(ids, [5_990, 0] * 25)
    assert light_desk.report(ids, [59.9, 0] * 25)["recorded"] == 50


def test_buyers_alone_and_real_effects_are_not_refused(light_desk):
    rows = run(light_desk)
    luck, bought = pl.col("luck"), pl.col("bought")
    huge = rows.with_columns(bought=luck < pl.when(OFFERED).then(0.7).otherwise(0.04))
    for sent in (
        rows,
        rows.filter(bought),
        rows.filter(bought | OFFERED),
        rows.filter(bought | (luck > 0.5)),
        huge,
        huge.filter(bought),
    ):
        send(light_desk, sent)
        assert light_desk.readout()["verdict"] == "gain"
        assert light_desk.exported()["bought"].sum() == sent["bought"].sum()
    send(light_desk, rows.with_columns(bought=bought & OFFERED))
    assert len(light_desk.exported()) == len(rows)


def test_an_offer_for_users_who_seldom_buy_is_not_taken_for_a_gap(light_desk):
    rows = run(light_desk, explore=0)
    log = light_desk.exported(everything=True).select("user_id", "idum_chance_c10")
    dormant = pl.col("idum_chance_c10") > 0
    send(light_desk, rows.join(log, "user_id").filter("bought", ~dormant))
    assert light_desk.readout()["refusal"] is None


def test_outcomes_that_were_never_sent_are_not_zeros(light_desk):
    desk = light_desk
    desk.put(audience=2_000)
    first = desk.mailed(USERS[:1_000])
    desk.now += DAY
    desk.mailed(USERS[1_000:2_000])
    desk.now += 30 * DAY
    assert desk.exported(everything=True)["bought"].count() == 0
    with pytest.raises(Conflict, match="No outcomes"):
        desk.exported()
    desk.report(first["user_id"][::5], 1)
    assert (len(desk.exported()), desk.readout()["open_windows"]) == (1_000, 1_000)


@pytest.mark.parametrize(("value", "verdict"), [(80, "harm"), (2_000, "gain")])
def test_with_a_value_the_verdict_and_the_colour_follow_profit(light_desk, value, verdict):
    rows = run(light_desk, budget=40_000, holdout=0.4, offers={"c10": {"cost": 40}})
    send(light_desk, rows)
    light_desk.update(value=value)
    result = light_desk.readout()
    assert (result["outcome_verdict"], result["verdict"]) == ("gain", verdict)
    assert ('class="verdict good"' in readout_views.page(Readout(**result))) == (verdict == "gain")


def test_where_lower_is_better_a_fall_is_the_gain(light_desk):
    retell(light_desk, lower_is_better=True)
    rows = run(light_desk)
    send(light_desk, rows.with_columns(~pl.col("bought")))
    light_desk.update(value=500)
    result = light_desk.readout()
    fall = result["incremental"]
    assert (result["verdict"], 0 < fall["low"] < fall["estimate"] < fall["high"]) == ("gain", True)
    assert result["profit"]["estimate"] == pytest.approx(
        500 * fall["estimate"] - float(result["paid"])
    )
    export = Export.of(light_desk.ledger, light_desk.store, "spring")
    assert export.next_steps(Path("next.csv"))[-1].endswith(" --lower-is-better")
