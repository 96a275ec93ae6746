from functools import partial

import pytest

from idum_training.data.joining import JoinedLog
from idum_training.stability.change_points import relevance_of_periods
from tests.support.seasons import ROLES, buying, experiments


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


def test_a_week_of_a_few_users_fades_nothing():
    assert relevance([buying, buying], users=30).min() > 0.9
