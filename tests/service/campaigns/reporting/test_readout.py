import json

import numpy as np
import polars as pl
import pytest

from idum.errors import Conflict, IdumError
from idum_service.campaigns.ledger import outcomes
from idum_service.campaigns.reporting.export import Export
from idum_training import simulate
from tests.support.logs import QUICK_FLAGS, SHOP_FLAGS, shop_users


def test_a_holdout_with_few_buyers_gives_no_interval(light_desk):
    light_desk.put(outcome_window=0)
    rows = light_desk.mailed(shop_users(1_000))
    light_desk.report(rows["user_id"], np.arange(1_000) % 25 == 0)
    result = light_desk.readout()
    assert (result["refusal"], result["incremental"]["low"]) == ("too_few_buyers", None)
    assert {offer["verdict"] for offer in result["offers"].values()} == {None}


@pytest.mark.parametrize(("holdout", "refusal"), [(0.2, "sample_ratio"), (0, "no_holdout")])
def test_a_holdout_of_the_wrong_size_gives_no_verdict(light_desk, holdout, refusal):
    light_desk.put(holdout=holdout)
    rows = light_desk.mailed(shop_users(1_000))
    light_desk.report(rows["user_id"], np.arange(1_000) % 3 == 0)
    with light_desk.ledger.database.writing() as connection:
        connection.exec_driver_sql("DELETE FROM decisions WHERE reason = 'holdout' AND serial % 2")
    result = light_desk.readout()
    assert (result["refusal"], result["incremental"]) == (refusal, None)


def test_outcomes_of_recipients_alone_give_no_verdict_and_no_log(desk):
    desk.put()
    assert desk.readout()["verdict"] is None
    rows = desk.ask(shop_users(1_000))["assignments"]
    assert desk.readout()["refusal"] == "no_outcomes"
    got = [row["id"] for row in rows if row["offer"]]
    outcomes.record(desk.ledger, "spring", got, [1] * len(got))
    result = desk.readout()
    assert (result["verdict"], result["incremental"], result["refusal"]) == (
        None,
        None,
        "recipients_only",
    )
    with pytest.raises(Conflict, match="Only users who got an offer"):
        Export.of(desk.ledger, desk.store, "spring")


def test_a_later_outcome_replaces_and_windows_close(desk):
    desk.put(holdout=0.5, outcome_window=100)
    ids = [row["id"] for row in desk.ask(shop_users(400))["assignments"]]
    for outcome in (0, 1):
        outcomes.record(desk.ledger, "spring", ids[:200], [outcome] * 200)
    with pytest.raises(IdumError, match="total"):
        outcomes.record(desk.ledger, "spring", ["u1", "u1"], [1, 1])

    def exported():
        return pl.concat(Export.of(desk.ledger, desk.store, "spring").batches())

    assert (desk.readout()["incremental"]["provisional"], len(exported())) == (
        True,
        0,
    )
    desk.now += 100
    assert (desk.readout()["provisional"], exported()["bought"].to_list()) == (
        False,
        [1] * 200 + [0] * 200,
    )


def test_the_loop_closes_from_a_plan_to_a_retrained_model(idum, store, tmp_path):
    def run(*arguments):
        result = idum(*arguments)
        assert result.code == 0, result.err
        return json.loads(result.out) if "--json" in arguments else result.out

    later, offers = (
        simulate("shop", 60_000, draw=5),
        ("--offer", "c5=5", "--offer", "c10=10", "--store", store),
    )
    later.log.drop("week", "coupon", "bought").write_csv(tmp_path / "users.csv")
    terms = ("--audience", 60_000, "--budget", 120_000, "--value", 80)
    plan = run("campaign", "plan", *offers, *terms, "--out", "plan.html", "--json")
    assert 0 < plan["peak"]["budget"] < plan["curve"][-1]["budget"]
    assert 100 < plan["at_budget"]["holdout_needed"] < 1_000

    run(
        "campaign",
        "create",
        "spring",
        *offers,
        *terms,
        "--explore",
        0.15,
        "--explore-budget",
        0.5,
        "--outcome-window",
        0,
    )
    run(
        "campaign",
        "assign",
        "spring",
        "users.csv",
        "--id",
        "user_id",
        "--out",
        "offers.csv",
        "--store",
        store,
    )
    offer, truth = pl.read_csv(tmp_path / "offers.csv")["offer"], later.truth
    effect = sum((offer == arm).fill_null(False) * truth[f"uplift_{arm}"] for arm in ("c5", "c10"))
    bought = np.random.default_rng(0).random(60_000) < (truth["baseline"] + effect).to_numpy()
    truth.select("user_id", sale=1).filter(bought).write_csv(tmp_path / "sales.csv")
    run("campaign", "outcomes", "spring", "sales.csv", "--id", "user_id", "--outcome", "sale")

    result = run("campaign", "readout", "spring", "--out", "readout.html", "--json")
    extra = result["incremental"]
    assert abs(extra["estimate"] - effect.sum()) < extra["high"] - extra["low"]
    assert result["profit"]["estimate"] == pytest.approx(80 * extra["estimate"] - result["spend"])
    assert "Cost for each extra outcome" in (tmp_path / "readout.html").read_text()

    assert "--propensity propensity" in run(
        "campaign", "export", "spring", "--out", "next.csv", "--store", store
    )
    log = pl.read_csv(tmp_path / "next.csv")
    for arm in ("c5", "c10"):  # Each arm was given as often as its recorded chances say.
        assert (log["coupon"] == arm).sum() == pytest.approx(
            log[f"idum_chance_{arm}"].sum(), abs=250
        )
    flags = (*SHOP_FLAGS, *QUICK_FLAGS, "--propensity", "propensity")
    trained = run("train", "next.csv", *flags, "--json")
    assert sorted(trained["importance"]) == [
        "age",
        "basket",
        "channel",
        "orders",
        "recency",
        "region",
    ]
    for arm in ("c5", "c10"):
        assert trained["arms"][arm]["mean_predicted"] == pytest.approx(
            truth[f"uplift_{arm}"].mean(), abs=0.025
        )


def test_an_offer_that_hardly_anyone_got_has_no_interval(light_desk):
    offers = {"c5": {"cost": 5}, "c10": {"cost": 1_000}}
    light_desk.put(offers=offers, budget=20_000, audience=3_000, explore=0.05, explore_budget=0.3)
    given = light_desk.mailed(shop_users(3_000))
    light_desk.report(given["user_id"], np.arange(3_000) % 3 == 0)
    common, rare = light_desk.readout()["offers"].values()
    assert 0 < rare["recipients"] < 10
    assert rare["incremental"]["low"] is rare["verdict"] is None
    assert common["incremental"]["low"] < 0 < common["incremental"]["high"]
