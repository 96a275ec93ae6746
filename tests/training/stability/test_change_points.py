from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
import pytest

from idum.tables.campaign_logs import OFFER
from idum.tables.export_columns import DECIDED, chance_column
from idum_training.data.experiment import Experiment
from idum_training.data.joining import JoinedLog
from idum_training.stability.change_points import relevance_of_periods
from tests.support.seasons import ROLES, buying, experiments, week


def relevance(worlds, users=30_000):
    joined = JoinedLog.of(experiments(worlds, users), ROLES, 0)
    return relevance_of_periods(joined.whole, joined.log, 0)


def test_a_moving_base_rate_fades_nothing():
    assert relevance([partial(buying, season=each) for each in (0, 0.3, -0.2, 0.3)]).min() > 0.9


@pytest.mark.parametrize("change", [{"moved": True}, {"strength": 0}])
def test_one_week_after_a_change_all_before_it_has_faded(change):
    assert relevance([buying] * 3 + [partial(buying, **change)])[:3].max() < 0.15


def test_only_the_weeks_since_the_last_of_two_changes_count():
    dead = partial(buying, strength=0)
    found = relevance([buying, buying, dead, dead, buying, buying])
    assert found[2:4].max() < 0.15
    assert found[4:].min() > 0.9


def test_a_turn_to_an_offer_that_suits_other_users_fades_nothing():
    """The first log tried only c5, and the weeks after it give only c10."""

    def world(x):
        return np.column_stack([buying(x)[:, :2], buying(x, moved=True)[:, 2]])

    rng = np.random.default_rng(0)
    logs = []
    for number, (given, never) in enumerate([("c5", "c10"), ("c10", "c5"), ("c10", "c5")]):
        log = week(0, 20_000, rng, world)
        chances = {chance_column(given): 0.5, chance_column(never): 0.0}
        rows = log.rows.filter(pl.col(OFFER).ne_missing(never)).with_columns(
            pl.col(DECIDED) + pl.duration(weeks=number), **chances
        )
        logs.append(Experiment.of_campaign(replace(log, name=str(number), rows=rows), ROLES))
    joined = JoinedLog.of(logs, ROLES, 0)
    assert relevance_of_periods(joined.whole, joined.log, 0).min() > 0.8


def test_a_week_of_a_few_users_fades_nothing():
    assert relevance([buying, buying], users=30).min() > 0.9
