from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from idum import IdumError
from idum.bundle.lineage import LogFile
from idum.metrics.assessment import Assessment
from idum.metrics.doubly_robust import DoublyRobustScores
from idum.tables import Table
from idum_training import train
from idum_training.audit.experiments import audit_each, spelled_as_in_any
from idum_training.data.joining import JoinedLog, without_repeats
from idum_training.data.roles import Roles
from tests.support import seasons
from tests.support.logs import experiment

ROLES = Roles("t", "y", control="0")


def audited(*frames, **roles):
    tables = [Table(frame) for frame in frames]
    roles = spelled_as_in_any(tables, replace(ROLES, **roles))
    return audit_each(tables, [LogFile()] * len(tables), roles, 0, lambda _: None), roles


def joined(*frames, **roles):
    return JoinedLog.of(*audited(*frames, **roles), 0)


def assessed(log, uplift):
    """With the baseline known, and nothing of the effect."""
    expected = np.tile(seasons.buying(log.x)[:, :1], 3)
    chances = log.logged.every_arm
    evidence = DoublyRobustScores(
        log.arm,
        log.y,
        log.logged.received,
        expected,
        False,
        log.unit,
        (chances[:, 1:] > 0) & (chances[:, :1] > 0),
        chances,
        log.relevance,
        log.inclusion,
    )
    return Assessment(evidence, log.arms.names, uplift, np.ones(uplift.shape, bool)).summary()


def true_uplift(x):
    """For c10 and c5, as the joined log orders them."""
    buying = seasons.buying(x)
    return buying[:, [2, 1]] - buying[:, :1]


@pytest.fixture(scope="module")
def season():
    return JoinedLog.of(seasons.experiments([seasons.buying] * 7, 30_000), seasons.ROLES, 0)


def test_a_row_is_evidence_only_of_the_arms_that_its_log_tried():
    second = experiment(seed=1).with_columns(t=pl.col("t").replace_strict({0: "0", 1: "mail"}))
    log = joined(experiment(), second).whole
    first = log.environments.group == 0
    assert log.arms.names == ("1", "mail")
    assert log.logged.every_arm[first] == pytest.approx(
        np.tile([0.5, 0.5, 0], (2_000, 1)), abs=0.03
    )
    assert not log.logged.every_arm[~first, 1].any()


def test_a_targeted_log_keeps_its_own_chances_beside_a_randomised_one():
    rng = np.random.default_rng(0)
    second = experiment(6_000, seed=1, effect=0)
    chance = np.where(second["b"] > 0, 0.8, 0.2)
    second = second.with_columns(t=1 * (rng.random(6_000) < chance))
    log = joined(experiment(), second, randomised=False).whole
    assert np.ptp(log.logged.every_arm[:2_000, 1]) == 0
    assert np.abs(log.logged.every_arm[2_000:, 1] - chance).mean() < 0.03


def test_columns_are_matched_by_name_and_a_missing_one_has_gaps():
    first = experiment().with_columns(city=pl.lit("Graz"), when=pl.lit(1))
    second = experiment(seed=1).rename({"a": "A"}).drop("b").with_columns(when=pl.lit(2))
    second = second.with_columns(
        pl.col("A").cast(pl.String), city=pl.Series(["Graz", "Linz"] * 1_000)
    )
    log = joined(first, second).whole
    assert {f.name: f.optional for f in log.features} == {"a": False, "b": True, "city": False}
    assert log.x[2_000:, 0] == pytest.approx(second["A"].cast(pl.Float64).to_numpy())
    assert np.isnan(log.x[:, 1]).tolist() == [False] * 2_000 + [True] * 2_000
    assert not log.x[:2_000, 2].any()


def test_each_log_ages_its_dates_from_its_own_day():
    def dated(seed, end):
        days = pl.Series(end - np.arange(2_000) % 100).cast(pl.Date)
        return experiment(seed=seed).with_columns(visited=days)

    ages = joined(dated(0, 19_000), dated(1, 19_300)).whole.x[:, 2]
    assert ages[:2_000] == pytest.approx(ages[2_000:])


def test_a_user_who_comes_back_is_one_unit():
    first, second = (
        experiment(seed=seed).with_columns(user=pl.int_range(start, start + 2_000).shuffle(seed))
        for seed, start in enumerate((0, 1_500))
    )
    log = joined(first, second, experiment(seed=2), id="user", randomised=True).log
    assert log.unit.max() + 1 == 3_500 + 2_000


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (experiment(), "hold the same rows"),
        (experiment(seed=1).with_columns(pl.col("y") * 30), "one kind of outcome"),
        (experiment(seed=1).with_columns(paid=pl.col("y") * 9), '"log 2": Column "paid" .* leak'),
    ],
)
def test_logs_that_cannot_be_joined_are_refused_by_name(second, message):
    with pytest.raises(IdumError, match=message):
        audited(experiment(), second)


def test_a_decision_in_two_exports_counts_once():
    (whole,) = seasons.experiments([seasons.buying], 0, first_users=1_000)
    earlier = whole.filter(np.arange(1_000) < 600)
    assert [len(each.y) for each in without_repeats([earlier, whole])] == [1_000]


def test_thinned_rows_keep_exact_chances_and_a_sample_of_all_users(season):
    log, whole = season.log, season.whole
    assert len(log.y) < len(whole.y) / 3
    assert np.count_nonzero(log.arm) == np.count_nonzero(whole.arm)
    chances = log.logged.every_arm
    for rows in (chances[:, 0] < 0.5, (chances[:, 0] > 0.5) & (chances[:, 0] < 1)):
        assert np.bincount(log.arm[rows]) / rows.sum() == pytest.approx(
            chances[rows].mean(0), abs=0.01
        )
    assert log.x[:, 1].mean() > 0.4
    assert log.x[log.typical].mean(0) == pytest.approx(0, abs=0.03)


def test_the_figures_of_a_season_describe_all_users_and_beat_the_first_logs(season):
    summary = assessed(season.log, true_uplift(season.log.x))
    first = season.whole.take(np.arange(10_000))
    alone = assessed(first, true_uplift(first.x))["arms"]["c5"]["uplift_at_10"]
    figures = summary["arms"]["c5"]
    average, top = figures["average_effect"], figures["uplift_at_10"]
    assert summary["verdict"] == "target"
    assert average["low"] < true_uplift(season.whole.x)[:, 1].mean() < average["high"]
    assert top["high"] - top["low"] < 0.6 * (alone["high"] - alone["low"])


def test_picking_users_for_a_constant_effect_is_no_lead():
    def same_for_all(x):
        return seasons.buying(x)[:, :1] + np.array([0, 0.05, 0.05])

    log = JoinedLog.of(seasons.experiments([same_for_all] * 4, 30_000), seasons.ROLES, 0).log
    assert assessed(log, true_uplift(log.x))["verdict"] == "same_offer"


def test_faded_rows_do_not_keep_a_dead_effect_alive():
    worlds = [seasons.buying] * 3 + [lambda x: seasons.buying(x, strength=0)]
    log = JoinedLog.of(seasons.experiments(worlds, 30_000), seasons.ROLES, 0).log
    faded = replace(log, relevance=np.where(log.environments.group < 3, 0.003, 1))
    assert assessed(log, true_uplift(log.x))["verdict"] == "target"
    assert assessed(faded, true_uplift(log.x))["verdict"] == "no_effect"


def test_a_new_column_does_not_undo_what_an_earlier_log_tried(tmp_path):
    """Its gaps tell the logs apart, so only the later log's offers would count as support."""
    later = experiment(6_000, seed=1).with_columns(new=pl.col("b").shuffle(0))
    later = later.with_columns(t=pl.col("t") * (pl.col("a") > 0))
    model = train([experiment(4_000), later], treatment="t", outcome="y", store=tmp_path)
    assert model.scorer(model.scorer.encoder.frame(later)).supported.mean() > 0.99
