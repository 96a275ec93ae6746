import json

import polars as pl
import pytest

from idum import IdumError
from idum_training import compare, compare_stored, evaluate, simulate, tune
from tests.support.logs import experiment

LATER = simulate("shop", 30_000, draw=3)
RULE = {"offers": {"c5": 5, "c10": 10}, "budget": 40_000}


def holds(interval, value):
    return interval["low"] <= value <= interval["high"]


def test_the_policy_value_at_a_budget_matches_the_truth(model):
    result = evaluate(LATER.log, model, **RULE, value=100)
    offers = model.assign(LATER.log, **RULE, value=100).assignments["offer"]
    truth = sum(LATER.truth.filter(offers == arm)[f"uplift_{arm}"].sum() for arm in ("c5", "c10"))
    policy = result["policy"]
    assert holds(policy["incremental"], truth)
    assert holds(policy["profit"], 100 * truth - policy["spend"])
    assert policy["incremental"]["low"] > 0.7 * truth
    assert list(result["by_environment"]["c5"]["environments"]) == list("123456")
    json.dumps(result, allow_nan=False)


def test_a_log_with_fewer_arms_and_other_column_names_can_be_used(model):
    log = (
        LATER.log.filter(LATER.log["coupon"] != "c10")
        .rename({"bought": "sale"})
        .drop("week", "user_id")
    )
    result = evaluate(log, model, outcome="sale")
    assert list(result["arms"]) == ["c5"]
    assert result["arms"]["c5"]["mean_predicted"] == pytest.approx(
        LATER.truth["uplift_c5"].mean(), abs=0.015
    )


def test_a_model_is_not_judged_on_its_own_log(model):
    with pytest.raises(IdumError, match="learnt from this log"):
        evaluate(simulate("shop").log, model)


def test_paired_intervals_are_narrower_than_separate_ones(model, other_model):
    result = compare_stored(LATER.log, [other_model, model], **RULE)
    (second,) = (
        figures for version, figures in result["models"].items() if version != result["best"]
    )
    paired = second["against_best"]["arms"]["c5"]["area"]
    alone = second["arms"]["c5"]["area"]
    assert paired["high"] - paired["low"] < 0.8 * (alone["high"] - alone["low"])
    assert second["against_best"]["incremental"]["estimate"] == pytest.approx(
        second["policy"]["incremental"]["estimate"]
        - result["models"][result["best"]]["policy"]["incremental"]["estimate"]
    )


def test_a_linear_model_loses_where_the_effect_is_not_linear():
    frame = experiment(6_000, effect=0.5)
    frame = frame.with_columns(a=(frame["a"].rank() / 6_001 - 1).abs() * (-1) ** frame["b"].rank())
    result = compare(frame, treatment="t", outcome="y", models=["gbr", "tarnet"])
    assert result["best"] == "tarnet"
    assert result["models"]["gbr"]["against_best"]["advantage"]["high"] < 0


def test_a_search_resumes(tmp_path):
    steps = []
    options = {"treatment": "t", "outcome": "y", "model": "tarnet", "study": tmp_path / "s.db"}
    first = tune(experiment(600), trials=2, **options)
    second = tune(experiment(600), trials=3, progress=steps.append, **options)
    assert steps == ["Trial 3 of 3"]
    assert second["loss"] <= first["loss"] <= first["default_loss"] == second["default_loss"] < 1
    assert tune(experiment(600, seed=1), trials=1, **options)["trials"] == 1


@pytest.mark.parametrize("costs", [{}, {"offers": RULE["offers"], "value": 100}])
def test_the_lead_over_a_teams_own_rule_matches_the_truth(model, costs):
    loyal = pl.when(pl.col("orders") > 6).then(pl.lit("c10"))
    log = LATER.log.with_columns(ours=loyal.when(pl.col("orders") > 4).then(pl.lit("C5")))
    against = evaluate(log, model, against="ours", **costs)["against"]
    given = log["ours"].str.to_lowercase()
    truth = sum(LATER.truth.filter(given == arm)[f"uplift_{arm}"].sum() for arm in ("c5", "c10"))
    assert holds(against["rule"]["incremental"], truth)
    assert against["rule"]["offers"] == given.count()
    assert against["difference"]["low"] > 0
    if costs:
        spend = 5 * given.count() + 5 * (given == "c10").sum()
        assert against["model"]["spend"] <= against["rule"]["spend"] == spend
    else:
        assert against["model"]["offers"] == given.count()
