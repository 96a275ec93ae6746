import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import kendalltau

from idum.metrics.assessment import Assessment
from idum.metrics.doubly_robust import DoublyRobustScores
from idum.metrics.intervals import Mean
from idum.metrics.library_metrics import library_metrics
from idum.metrics.ranking import Ranking, regret


def randomised(arm, y):
    arm, y = np.array(arm), np.array(y, float)
    return DoublyRobustScores(
        arm, y, (np.bincount(arm) / len(arm))[arm], np.full((len(y), 2), y.mean()), True
    )


def trial(seed, rows=2_000, slope=0.1, average=0.15):
    rng = np.random.default_rng(seed)
    score, arm = rng.uniform(-1, 1, rows), rng.integers(2, size=rows)
    return randomised(arm, rng.random(rows) < 0.3 + arm * (average + slope * score)), score


def summary(evidence, score):
    return Assessment(evidence, ["a"], score[:, None], np.ones((len(score), 1), bool)).summary()


def estimates(evidence, score):
    return {name: figure.values[0] for name, figure in library_metrics(evidence, 1, score).items()}


@pytest.fixture(scope="module")
def peers():
    with warnings.catch_warnings(action="ignore"):
        return pytest.importorskip("causalml.metrics"), pytest.importorskip("sklift.metrics")


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("seed", range(3))
def test_each_convention_matches_its_library(peers, seed):
    causalml, sklift = peers
    evidence, score = trial(seed)
    ours, frame = (
        estimates(evidence, score),
        pd.DataFrame({"y": evidence.y, "w": evidence.arm, "s": score}),
    )
    assert ours["causalml_auuc"] == pytest.approx(causalml.auuc_score(frame)["s"])
    assert ours["causalml_qini"] == pytest.approx(causalml.qini_score(frame)["s"])
    for tied in (score, score.round(1)):
        ours = estimates(evidence, tied)
        assert ours["sklift_auuc"] == pytest.approx(
            sklift.uplift_auc_score(evidence.y, tied, evidence.arm)
        )
        assert ours["sklift_qini"] == pytest.approx(
            sklift.qini_auc_score(evidence.y, tied, evidence.arm)
        )


def test_kendall_matches_a_plain_version():
    evidence, score = trial(0)
    bins = np.argsort(score).reshape(20, -1)
    observed = [
        evidence.y[b][evidence.arm[b] == 1].mean() - evidence.y[b][evidence.arm[b] == 0].mean()
        for b in bins
    ]
    assert estimates(evidence, score)["kendall"] == pytest.approx(
        kendalltau(range(20), observed)[0]
    )


def test_a_constant_score_has_a_qini_of_zero_in_any_order():
    evidence, _ = trial(0)
    for order in (np.argsort(evidence.y * evidence.arm), np.argsort(-evidence.y * evidence.arm)):
        arm = summary(randomised(evidence.arm[order], evidence.y[order]), np.ones(2_000))["arms"][
            "a"
        ]
        for name in ("area", "causalml_qini", "sklift_qini"):
            assert arm[name]["estimate"] == pytest.approx(0, abs=1e-12)


def test_no_ratio_is_taken_over_a_zero_effect():
    result = summary(randomised([0, 1] * 4, [1, 1, 0, 1, 1, 0, 0, 0]), np.arange(8.0))
    arm = result["arms"]["a"]
    assert arm["area"]["low"] < arm["area"]["estimate"] < arm["area"]["high"]
    assert arm["causalml_auuc"] is arm["causalml_qini"] is None
    json.dumps(result, allow_nan=False)


def test_a_bin_with_one_arm_is_not_estimable():
    evidence, score = trial(0)
    arm = np.where(score >= np.quantile(score, 0.9), 1, evidence.arm)
    result = summary(randomised(arm, evidence.y), score)
    top = result["arms"]["a"]["calibration"][0]
    assert (top["observed"], top["treated"], top["control"]) == (None, 200, 0)
    json.dumps(result, allow_nan=False)


@pytest.mark.parametrize(
    ("slope", "average", "verdict"),
    [(0.15, 0.1, "target"), (0, 0.1, "same_offer"), (0, 0, "no_effect")],
)
def test_each_verdict_is_possible(slope, average, verdict):
    trials = (trial(seed, 3_000, slope, average) for seed in range(60))
    verdicts = [summary(evidence, 0.1 + 0.1 * score)["verdict"] for evidence, score in trials]
    assert verdicts.count(verdict) >= 54


def test_targeting_pays_where_one_arm_is_ranked_well_and_the_best_arm_was_seldom_tried():
    rng, rows = np.random.default_rng(0), 8_000
    chances = np.array([0.495, 0.495, 0.01])
    arm, score = rng.choice(3, rows, p=chances), rng.random(rows)
    uplift = np.outer(score, [0.25, 0.3])
    y = rng.random(rows) < 0.1 + np.pad(uplift, ((0, 0), (1, 0)))[np.arange(rows), arm]
    evidence = DoublyRobustScores(arm, 1.0 * y, chances[arm], np.full((rows, 3), 0.1), True)
    result = Assessment(evidence, ["a", "b"], uplift, np.ones((rows, 2), bool)).summary()
    assert result["advantage"]["low"] < 0 < result["arms"]["a"]["area"]["low"]
    assert result["verdict"] == "target"


def test_doubly_robust_figures_see_through_targeting():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    chance, base = expit(1.2 * x).clip(0.05, 0.95), expit(x - 1)
    arm, y = (rng.random(len(x)) < chance).astype(int), (rng.random(len(x)) < base) * 1.0
    assert y[arm == 1].mean() - y[arm == 0].mean() > 0.15
    result = summary(
        DoublyRobustScores(
            arm, y, np.where(arm, chance, 1 - chance), np.full((len(x), 2), 0.3), False
        ),
        x,
    )
    assert result["verdict"] == "no_effect"
    for name in ("average_effect", "area", "sklift_qini"):
        assert result["arms"]["a"][name]["low"] < 0 < result["arms"]["a"][name]["high"]


def covered(intervals, truth):
    return np.mean([interval["low"] <= truth <= interval["high"] for interval in intervals])


def test_intervals_cover_at_their_stated_rate():
    arms = [summary(*trial(seed, 1_000))["arms"]["a"] for seed in range(300)]
    large = estimates(*trial(300, 300_000))
    truths = {
        "average_effect": 0.15,
        "area": 0.1 / 6,
        "uplift_at_30": 0.22,
        "sklift_qini": large["sklift_qini"],
    }
    for name, truth in truths.items():
        assert 0.92 <= covered([arm[name] for arm in arms], truth) <= 0.98, name


def test_rare_large_spend_does_not_show_a_false_gain():
    rng, gains = np.random.default_rng(0), []
    for _ in range(600):
        arm = (rng.random(20_000) < 0.9).astype(int)
        evidence = randomised(arm, (rng.random(20_000) < 0.006) * rng.lognormal(4.3, 0.9, 20_000))
        gains.append(evidence.average_effect(0).interval()["low"] > 0)
    assert np.mean(gains) < 0.035


def test_a_users_repeated_rows_count_once():
    values = np.random.default_rng(0).normal(size=500)
    repeated = Mean(np.repeat(values, 4), np.repeat(np.arange(500), 4)).interval()
    assert repeated == pytest.approx(Mean(values).interval(), abs=1e-3)


def test_regret_runs_from_the_true_ranking_to_a_random_one():
    truth = np.random.default_rng(0).normal(size=1_000)
    assert (regret(truth, truth), regret(np.zeros(1_000), truth)) == pytest.approx((0, 1))
    assert Ranking.by(np.array([3.0, 1, 1, 1])).within(0.5) == pytest.approx(
        [1, 1 / 3, 1 / 3, 1 / 3]
    )
