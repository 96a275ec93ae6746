import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from idum import IdumError
from tests.support.logs import experiment, prepare

LOG = experiment(4_000)
t, y, a, b = map(pl.col, "tyab")
NOISE = pl.Series(np.random.default_rng(1).normal(size=len(LOG)))


def kinds(prepared):
    return {finding["kind"] for finding in prepared.findings}


@pytest.mark.parametrize(
    "leak",
    [
        pl.when(t == 1).then(y),
        t * y * (b > 0),
        pl.when(t * y == 1).then(pl.lit("yes")).otherwise(pl.lit("no")),
        5 * t,
        y * b.exp(),
        (y == 1) | (NOISE > 0.5),
        y + 0.1 * NOISE,
    ],
    ids=["filled in later", "redeemed", "in words", "coupon value", "spend", "visit", "noisy copy"],
)
def test_a_leak_stops_the_run_and_is_named(leak):
    with pytest.raises(IdumError, match=r'^Column "later" looks like a leak.*--keep later'):
        prepare(LOG.with_columns(later=leak))


def test_a_leak_can_be_kept_on_purpose():
    prepared = prepare(LOG.with_columns(later=y * b.exp()), keep=["later"])
    assert "later" in [feature.name for feature in prepared.log.features]


def test_strong_or_rare_features_are_not_leaks():
    prepared = prepare(
        LOG.with_columns(strong=y + 0.6 * NOISE, rare=NOISE > 2.8, gappy=pl.when(NOISE > 2).then(a))
    )
    assert len(prepared.log.features) == 5


def targeted(strength):
    rng = np.random.default_rng(2)
    chance = expit(strength * LOG["b"].to_numpy())
    return LOG.with_columns(t=(rng.random(len(LOG)) < chance).astype(int), p=chance)


def test_targeting_and_thin_overlap_are_found():
    assert kinds(prepare(LOG)) == {"arm_sizes", "randomised"}
    assert kinds(prepare(targeted(0.7).drop("p"))) == {"arm_sizes", "targeted"}
    assert "overlap" in kinds(prepare(targeted(3).drop("p")))


def test_a_log_with_no_overlap_is_refused():
    cells = LOG.select(a=a > 0, b=b > 0, y=y).with_columns(t=a ^ b, c=a & b)
    with pytest.raises(IdumError, match="unlike those in control"):
        prepare(cells)


def test_a_propensity_may_be_of_the_arm_or_of_the_arm_received():
    frame = targeted(1.0)
    received = frame.with_columns(p=pl.when(t == 1).then("p").otherwise(1 - pl.col("p")))
    for given in (frame, received):
        prepared = prepare(given, propensity="p")
        np.testing.assert_allclose(prepared.nuisance.chance, received["p"][prepared.log.source_row])
    with pytest.raises(IdumError, match="does not agree"):
        prepare(frame.with_columns(p=0.05), propensity="p")


def test_rows_with_no_chance_of_an_arm_are_no_evidence_about_it():
    closed = pl.int_range(pl.len()) >= 2_000
    frame = LOG.with_columns(
        t=pl.when(closed).then(0).otherwise(t),
        y=pl.when(closed).then(1).otherwise(y),
        idum_chance_1=pl.when(closed).then(0).otherwise(0.5),
        idum_cost=5 * t,
    )
    prepared = prepare(frame.with_columns(propensity=pl.when(closed).then(1).otherwise(0.5)))
    assert [feature.name for feature in prepared.log.features] == ["a", "b"]
    effect = prepared.nuisance.dr_scores(None).average_effect(0).interval()
    means = dict(LOG[:2_000].group_by("t").agg(y.mean()).iter_rows())
    assert effect["estimate"] == pytest.approx(means[1] - means[0], abs=0.025)
