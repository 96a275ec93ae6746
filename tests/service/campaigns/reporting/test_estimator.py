"""The estimator against a plain version of it, and a quick run of its benchmark."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from benchmarks.readout import intervals, pauses
from benchmarks.readout.trials import VALUE, Design, no_effect
from idum.bundle.store import Store
from idum_service.campaigns.reporting import ledger_sums
from idum_service.campaigns.reporting.comparison import compare
from idum_service.campaigns.reporting.effect import Cohort, Finding
from tests.support.logs import shop_users


@pytest.fixture(scope="module")
def design(store):
    """The manual's budget for each user, with a hold-out that makes up for having fewer."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("secrets.token_bytes", bytes)
        return Design.of(Store(store), 20_000, 8_000, holdout=0.25)


@pytest.mark.parametrize("spend", [False, True])
def test_the_interval_is_narrow_and_covers_the_planted_effect(design, spend):
    found = intervals.final(design.of_spend() if spend else design, 300)
    assert found.over_plain < 0.4
    assert min(found.coverage, found.least_coverage_of_an_offer) > 0.92


def test_the_planned_holdout_shows_the_gain_four_times_in_five(design, model):
    twice = {name: np.tile(array.T, 2).T for name, array in vars(design).items() if np.ndim(array)}
    assert 0.7 <= intervals.power(replace(design, **twice), model.manifest, 150) <= 0.92


def test_daily_looks_seldom_show_an_effect_that_is_not_there(design):
    provisional, fixed = intervals.false_verdicts(design, 60)
    assert provisional <= 0.05 < fixed


def test_a_reversed_effect_is_stopped_early_and_a_sound_one_is_not(design):
    reversed_ = design.with_effect(pauses.reversed_effect)
    assert np.mean(pauses.pauses(reversed_, VALUE, 50) <= 3) >= 0.9
    assert np.isinf(pauses.pauses(design, VALUE, 50)).all()
    assert np.isinf(pauses.pauses(design, VALUE, 20, delayed=True)).all()


def test_in_an_experiment_every_user_with_no_offer_is_a_control(design):
    chances = np.full_like(design.chances, 0.1)
    experiment = replace(design, chances=chances, baseline=0 * design.baseline)
    trial = experiment.trial(np.random.default_rng(0))
    gain = compare([trial.sums()])
    got = trial.offer >= 0
    assert gain.controls == pytest.approx((~got).sum())
    assert gain.estimate == pytest.approx(got.sum() * (trial.y[got].mean() - trial.y[~got].mean()))


@pytest.mark.parametrize("outcome", [1.0, 0.1, -19.99])
def test_one_outcome_for_everyone_is_no_effect(design, outcome):
    trial = design.trial(np.random.default_rng(0))
    found = compare([replace(trial, y=np.full(len(trial.y), outcome)).sums()]).interval()
    assert found["low"] <= found["estimate"] == 0 <= found["high"]


def test_small_campaigns_show_together_what_few_show_alone(design):
    rng = np.random.default_rng(0)
    dead = design.with_effect(no_effect)
    weeks = [dead.trial(rng).sums(slice(1_500)) for _ in range(12)]
    findings = [Finding.of([Cohort("complete", sums)], None, False) for sums in weeks]
    assert np.mean([finding.status == "weaker" for finding in findings]) < 0.5
    assert Finding.total(findings).status == "weaker"


def test_the_database_adds_up_what_a_plain_estimator_does(desk, monkeypatch):
    monkeypatch.setattr(ledger_sums, "PAGE_CELLS", 3)
    desk.put(audience=2_000, budget=5_000, holdout=0.3, explore=0.3, explore_budget=1, value=80)
    ids = desk.mailed(shop_users(2_000))["user_id"]
    desk.now += 7 * 86_400
    desk.report(ids, np.random.default_rng(0).random(2_000) < 0.3)
    with desk.ledger.database.reading() as connection:
        query = "SELECT offer, outcome, baseline, chances, uplift FROM decisions"
        rows = pl.read_database(query, connection, infer_schema_length=None)

    none = rows["offer"].is_null().to_numpy()
    y, baseline = rows["outcome"].to_numpy(), rows["baseline"].to_numpy()
    residual = y - np.polyfit(baseline[none], y[none], 1)[0].clip(0, 2) * baseline
    chance = np.array([sum(json.loads(text).values()) for text in rows["chances"]])
    control_mean = np.average(residual[none], weights=(chance / (1 - chance))[none])
    result = desk.readout()
    assert result["incremental"]["estimate"] == pytest.approx(
        (residual[~none] - control_mean).sum()
    )
    assert result["predicted"] == pytest.approx(rows.drop_nulls("offer")["uplift"].sum())

    offers = result["offers"]
    assert {name: offer["recipients"] for name, offer in offers.items()} == desk.status()["issued"]
    for figure in ("incremental", "profit"):
        total = sum(offer[figure]["estimate"] for offer in offers.values())
        assert total == pytest.approx(result[figure]["estimate"])


def test_the_interval_is_the_wider_one_while_more_users_or_outcomes_are_to_come(light_desk):
    desk = light_desk
    desk.put(audience=4_000, budget=8_000, outcome_window=100)
    desk.report(desk.mailed(shop_users(2_000))["user_id"], np.arange(2_000) % 4 == 0)

    def look():
        result = desk.readout()
        width = result["incremental"]["high"] - result["incremental"]["low"]
        return result["provisional"], result["sequential"], round(width)

    provisional, sequential, wide = look()
    assert (provisional, sequential) == (True, True)
    desk.now += 100
    assert look() == (False, True, wide)
    desk.update(audience=2_000)
    assert look() == (False, False, pytest.approx(wide * 1.96 / 3.1, rel=0.15))
