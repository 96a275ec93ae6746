"""A plan's promises are what a campaign with those terms then does."""

import numpy as np
import polars as pl
import pytest

from idum import IdumError
from idum.bundle.store import Store
from idum_service.campaigns.reporting.plan import plan
from idum_training import simulate, train
from tests.support.logs import QUICK

AUDIENCE = 12_000
LATER = simulate("shop", AUDIENCE, draw=7)
ON_ISSUE = {"c5": {"cost": 5}, "c10": {"cost": 10}}
PLAIN = {"offers": ON_ISSUE, "audience": AUDIENCE}
ON_CONVERSION = {arm: offer | {"charged": "on_conversion"} for arm, offer in ON_ISSUE.items()}


@pytest.mark.parametrize(
    "terms",
    [
        {"offers": ON_CONVERSION, "budget": 10_000, "value": 80},
        {"offers": ON_ISSUE, "budget": 20_000},
        {"offers": ON_ISSUE, "budget": 500_000, "value": 80},
        {
            "offers": ON_ISSUE,
            "budget": 30_000,
            "holdout": 0.3,
            "explore": 0.3,
            "explore_budget": 0.5,
        },
    ],
    ids=["on_conversion", "on_issue", "more_than_enough", "much_exploring"],
)
def test_a_campaign_does_what_its_plan_promised(light_desk, terms):
    promised = plan(light_desk.store.open(None), {"audience": AUDIENCE, **terms})["at_budget"]
    light_desk.put(audience=AUDIENCE, **terms)
    made = pl.concat(light_desk.mail(LATER.log.drop("coupon", "bought"))).hstack(LATER.truth[:, 1:])
    made = made.drop_nulls("offer").with_columns(
        effect=pl.when(offer="c5").then("uplift_c5").otherwise("uplift_c10")
    )
    deferred = terms["offers"] is ON_CONVERSION
    paid = made["cost"] * (made["baseline"] + made["effect"] if deferred else 1)
    assert promised["offers"] == pytest.approx(len(made), rel=0.1)
    explored = (made["reason"] == "explore").sum()
    luck = 0.1 * explored + 3 * explored**0.5
    # Held-out predictions are less sharp than the served ones, so more decisions look close.
    blur = 0 if "explore" in terms else 0.4 * explored
    assert explored - luck <= promised["explored"] <= explored + luck + blur
    assert promised["reserved"] == pytest.approx(made["cost"].sum(), rel=0.1)
    assert promised["paid"] == pytest.approx(paid.sum(), rel=0.1)
    # The model's one log has its luck, which a 95% interval misses one time in twenty.
    gain = promised["incremental"]
    error = (gain["high"] - gain["low"]) / (2 * 1.96)
    assert gain["estimate"] == pytest.approx(made["effect"].sum(), abs=3 * error)


@pytest.mark.parametrize("explore_budget", [0, 0.01, 0.5])
def test_the_best_budget_is_the_least_that_makes_every_paying_offer(light_desk, explore_budget):
    bundle = light_desk.store.open(None)
    result = plan(bundle, PLAIN | {"value": 80, "explore_budget": explore_budget})
    best, last = result["peak"], result["curve"][-1]
    assert best["profit"]["low"] > 0
    assert best["reserved"] == pytest.approx(best["budget"], rel=1e-3)
    assert best["offers"] == pytest.approx(last["offers"], rel=0.005)


def test_a_plan_refuses_the_shares_that_a_campaign_would(light_desk):
    with pytest.raises(IdumError, match="more than 1"):
        plan(light_desk.store.open(None), PLAIN | {"holdout": 0.7, "explore": 0.7})


@pytest.mark.parametrize("tried_on", ["late", "gold"])
def test_an_arm_that_few_rows_could_get_is_planned_for_all_who_may_get_it(tmp_path, tried_on):
    rng, rows = np.random.default_rng(0), 4_000
    tier = rng.choice(["gold", "silver", "bronze"], rows)
    could = tier == "gold" if tried_on == "gold" else np.arange(rows) > 0.7 * rows
    treated = rng.random(rows) < 0.5
    log = pl.DataFrame(
        {
            "a": rng.normal(size=rows),
            "tier": tier,
            "t": np.where(treated, np.where(could, "new", "old"), "none"),
            "y": rng.random(rows) < 0.2 + 0.3 * treated,
            "p": 0.5,
            "idum_chance_new": 0.5 * could,
            "idum_chance_old": 0.5 * ~could,
        }
    )
    roles = {"treatment": "t", "control": "none", "outcome": "y", "propensity": "p"}
    model = train(log, **roles, model="tarnet", settings=QUICK, store=tmp_path)
    terms = {"offers": {"new": {"cost": 5}}, "budget": 10**6}
    offered = model.assign(log, **terms).issued()["new"]
    promised = plan(Store(tmp_path).open(None), dict(terms, audience=rows, holdout=0, explore=0))
    assert offered == pytest.approx(rows if tried_on == "late" else could.sum(), rel=0.05)
    assert promised["at_budget"]["offers"] == pytest.approx(offered, rel=0.05)
