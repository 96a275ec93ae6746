"""What a model says that each arm costs, in the shop whose true costs are known."""

import numpy as np
import polars as pl
import pytest
import torch

from idum.bundle.arms import cost_error
from idum.bundle.files import HELD_OUT
from idum.scoring.held_out import HeldOut
from idum.scoring.scorer import Scores
from idum_training import evaluate, simulate
from idum_training.costs.fitting import with_costs
from idum_training.simulation.baskets import OFFERS, respond
from tests.support.logs import SHOP, as_requested, fitted
from tests.support.servers import service


@pytest.fixture(scope="module")
def later():
    return simulate("baskets", 20_000, draw=1)


@pytest.mark.parametrize("arm", OFFERS)
def test_the_worlds_truth_is_the_mean_of_what_its_users_do(later, arm):
    users = pl.concat([later.log] * 10)
    did = respond(users, pl.repeat(arm, len(users), eager=True), np.random.default_rng(0))
    assert did["discount"].mean() == pytest.approx(later.truth[f"cost_{arm}"].mean(), rel=0.02)
    assert did["discount"].max() == OFFERS[arm]["max_discount"]


@pytest.mark.parametrize("arm", OFFERS)
def test_the_total_cost_is_right_among_the_users_who_gain_most(cost_model, later, arm):
    uplift, cost = cost_model.score(later.log)[f"uplift_{arm}", f"cost_{arm}"].to_numpy().T
    truth = later.truth[f"cost_{arm}"].to_numpy()
    error = cost_model.manifest.cost_errors[arm]
    assert 0.02 < error < 0.06
    picked = uplift > np.quantile(uplift, 0.7)
    assert truth[picked].mean() > 1.5 * truth.mean()
    assert cost[picked].sum() == pytest.approx(truth[picked].sum(), rel=2 * error)
    assert cost.min() > 0.005 * cost.mean()
    assert np.corrcoef(cost, truth)[0, 1] > 0.9


def test_the_cost_is_no_feature_and_the_held_out_rows_have_it(cost_model, later):
    assert "discount" not in [feature.name for feature in cost_model.manifest.features]
    held_out = HeldOut.from_bytes(cost_model.scorer.bundle.read(HELD_OUT))
    truth = later.truth["cost_p10", "cost_p20"].to_numpy().mean(0)
    assert held_out.scores.cost.mean(0) == pytest.approx(truth, rel=0.08)


def test_the_service_gives_the_costs_that_python_does(cost_model, later, tmp_path):
    users = later.log.head(3)[["user_id", *(f.name for f in cost_model.manifest.features)]]
    with service(cost_model.path.parent, tmp_path) as client:
        results = client.post("/uplift", json={"users": as_requested(users)}).json()["results"]
    expected = cost_model.score(users).select(p10="cost_p10", p20="cost_p20")
    assert [result["cost"] for result in results] == expected.to_dicts()


def test_uplift_is_the_same_without_costs_and_an_arm_with_none_is_not_learnt():
    log = simulate("baskets", 2_000).log.drop("week", "bought")
    log = log.with_columns(pl.col("discount") * (pl.col("coupon") == "p20"))
    roles = SHOP | {"outcome": "revenue"}
    plain = fitted(log.drop("discount"), "s-learner", **roles)
    costed, findings = with_costs(fitted(log, "s-learner", **roles, cost="discount"))
    x = torch.tensor(plain.context.log.x)
    with torch.no_grad():
        *same, cost = costed.served(x)
        assert all(torch.equal(*pair) for pair in zip(plain.served(x), same, strict=True))
    assert cost[:, 0].isnan().all()
    assert (cost[:, 1] > 0).all()
    assert list(costed.cost_errors) == ["p20"]
    assert 'cost of "p10" was not learnt' in findings[0]["message"]


def test_an_untried_size_costs_what_lies_between_the_sizes_beside_it(cost_model):
    sizes = {"p5": 5.0, "p10": 10.0, "p15": 15.0, "p20": 20.0}
    manifest = cost_model.manifest.model_copy(update={"amounts": sizes, "largest_amount": 20.0})
    ones = np.ones((1, 2))
    scores = Scores(np.zeros(1), ones, np.zeros(1, bool), ones > 0, cost=np.array([[2.0, 4.0]]))
    assert scores.for_arms(manifest, sizes).cost[0] == pytest.approx([1, 2, 3, 4])
    assert cost_error(manifest, "p15") == max(manifest.cost_errors.values())

    manifest.cost_errors = {"p10": 0.1}
    scores.cost[:, 1] = np.nan
    assert scores.table(manifest).select("^cost_.*$").to_dicts() == [{"cost_p5": 1, "cost_p10": 2}]
    assert scores.for_arms(manifest, ["p15"]).learnt_cost(0) is None
    assert scores[:0].table(manifest).columns == scores.table(manifest).columns


def test_evaluate_takes_the_spend_from_the_real_costs_and_not_from_the_price(cost_model, later):
    """Discounts have since halved, which the model does not know."""
    theirs = pl.when(pl.col("usual_basket") > 50).then(pl.lit("p20"))
    log = later.log.with_columns(pl.col("discount") / 2, ours=theirs)
    result = evaluate(log, cost_model, offers=OFFERS, budget=30_000, value=60, against="ours")
    against = result["against"]
    assert result["policy"]["planned_spend"] <= 30_000
    for figures in (result["policy"], against["rule"], against["model"]):
        assert figures["spend"] == pytest.approx(figures["planned_spend"] / 2, rel=0.15)
        earned = 60 * figures["incremental"]["estimate"]
        assert figures["profit"]["estimate"] == pytest.approx(earned - figures["spend"])
    truth = later.truth.filter(log["ours"].is_not_null())["cost_p20"].sum()
    assert against["rule"]["spend"] == pytest.approx(truth / 2, rel=0.1)
    lead = against["model"]["profit"]["estimate"] - against["rule"]["profit"]["estimate"]
    assert against["profit_difference"]["estimate"] == pytest.approx(lead)


def test_evaluate_keeps_to_conditions_and_limits_as_assign_does(cost_model, later):
    log = later.log.head(3_000)
    limits = [{"where": {"region": ["north"]}, "count": 20}]
    terms = {"offers": OFFERS, "budget": 9_000, "eligible": {"age": {"min": 50}}, "limits": limits}
    policy = evaluate(log, cost_model, terms=terms)["policy"]
    assigned = cost_model.assign(log, terms=terms)
    assert 20 < policy["offers"] == assigned.assignments["offer"].count() < (log["age"] >= 50).sum()
    assert policy["planned_spend"] == pytest.approx(float(assigned.spend))
