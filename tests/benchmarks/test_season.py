"""The season benchmark scores fairly, and its worlds are what they say."""

import numpy as np
import pytest

from benchmarks.season.peers import Setting
from benchmarks.season.play import play, share
from benchmarks.season.runs import Runs
from benchmarks.season.worlds import CHANGE_WEEK, WORLDS, Season, Size

SMALL = Size(weeks=CHANGE_WEEK, users=3_000, first_log=3_000)


class Fixed:
    """Gives each week the arms that `choose` makes of the truth."""

    def __init__(self, season, choose):
        self.arms = (choose(season.week(1 + week)) for week in range(season.size.weeks))

    def assign(self, _mailing):
        return next(self.arms)

    def learn(self, *_):
        pass

    start = learn


def uplift(week):
    return week.chances[:, 1:] - week.chances[:, :1]


@pytest.mark.parametrize("world", WORLDS)
def test_knowing_the_truth_scores_one_and_giving_nothing_zero(world):
    season = Season(world, 0, SMALL)
    best = play(season, Fixed(season, lambda week: week.best_arms))
    assert share(best) == 1
    assert 0.05 < best[0].recipients / SMALL.users < 0.16
    assert share(play(season, Fixed(season, lambda week: 0 * week.best_arms))) == 0


def test_a_policy_that_overspends_is_refused():
    season = Season("steady", 0, SMALL)
    with pytest.raises(ValueError, match="Week 1 spent 15000"):
        play(season, Fixed(season, lambda week: np.ones(SMALL.users, int)))


def test_each_world_changes_in_its_week_and_not_before():
    before, after = (
        {world: Season(world, 0, SMALL).week(week) for world in WORLDS}
        for week in (CHANGE_WEEK - 1, CHANGE_WEEK)
    )
    assert (uplift(before["dies"]).any(), uplift(after["dies"]).any()) == (True, False)
    assert (len(before["new"].mailing.offers), len(after["new"].mailing.offers)) == (3, 4)
    unmoved = Season("moves", 0, SMALL)
    unmoved.world = "steady"
    for week, moved in ((CHANGE_WEEK - 1, before), (CHANGE_WEEK, after)):
        kept = moved["moves"].profit(unmoved.week(week).best_arms)
        assert (kept < moved["moves"].profit(moved["moves"].best_arms) / 2) == (moved is after)


def test_users_return():
    first, second = (Season("steady", 0, SMALL).week(week).mailing.users for week in (1, 2))
    assert len(first.join(second, on="user")) == pytest.approx(SMALL.users / 2, rel=0.1)


def test_a_peer_is_tuned_to_its_best_setting_and_played_once(tmp_path, monkeypatch):
    def policy(setting, _folder, seed):
        season = Season("steady", seed, SMALL)
        return Fixed(season, lambda week: week.best_arms * (setting.options["alpha"] == 0.15))

    monkeypatch.setattr(Setting, "policy", policy)
    played = Runs(tmp_path, SMALL, range(1), ["LinTS"]).of("LinTS", "steady", 1)
    assert share(played) == 1
    kept = Runs(tmp_path, SMALL, range(1), [])
    assert (kept.of("LinTS", "steady", 1), kept.of("LinTS", "steady", 2)) == (played, None)
