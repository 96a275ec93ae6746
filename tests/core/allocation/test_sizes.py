"""Arms share their held-out evidence, and sizes of one offer lie on one curve."""

from dataclasses import dataclass

import numpy as np
import pytest

from idum import IdumError
from idum.allocation import Rule, allocate
from idum.allocation.calibration import calibrations
from idum.scoring.scorer import Scores
from idum.scoring.size_curve import SizeCurve
from tests.support.manifests import assessed, sized, trusted

USERS = 3_000
IDS = list(map(str, range(USERS)))
SIZES = {str(amount): float(amount) for amount in (2, 4, 6, 8, 10, 13, 16, 20)}
VALUE = 100.0


def effect(users, amounts):
    """[users, amounts]: each user's effect levels off, at a height and a pace of their own."""
    height, pace = 0.3 / (1 + np.exp(-1.5 * users[:, :1])), 6 * np.exp(0.4 * users[:, 1:])
    return height * (1 - np.exp(-np.array(list(amounts)) / pace))


@dataclass
class World:
    """A good model: it has each user's curve nearly right."""

    manifest: object
    scores: Scores
    users: np.ndarray

    @classmethod
    def of(cls, seed=0, as_sizes=True, dead=(), shares=1, rows=40_000):
        rng = np.random.default_rng(seed)
        users = rng.normal(size=(rows + USERS, 2))
        truth = effect(users, SIZES.values()) * [name not in dead for name in SIZES]
        predicted = effect(0.95 * users + rng.normal(0, 0.2, users.shape), SIZES.values())
        manifest = assessed(tuple(SIZES), truth[:rows], predicted[:rows], rng, shares=shares)
        everyone = np.ones((USERS, len(SIZES)), bool)
        scores = Scores(np.full(USERS, 0.15), predicted[rows:], ~everyone[:, 0], everyone)
        return cls(sized(manifest, SIZES) if as_sizes else manifest, scores, users[rows:])

    def assign(self, offers=SIZES):
        return allocate(self.manifest, self.scores, IDS, Rule.of(offers, 10**6, None, VALUE))

    def gained(self, allocation):
        amounts = allocation.assignments["cost"].to_numpy()
        return effect(self.users, amounts[:, None]).sum()

    def share_of_best_profit(self, offers=SIZES):
        allocation = self.assign(offers)
        costs = list(offers.values())
        best = (VALUE * effect(self.users, costs) - costs).max(1).clip(0).sum()
        return (VALUE * self.gained(allocation) - float(allocation.spend)) / best


@pytest.fixture(scope="module")
def world():
    return World.of()


def test_eight_arms_with_good_predictions_keep_their_profit_with_no_amounts_given():
    shares = [World.of(seed, as_sizes=False).share_of_best_profit() for seed in range(3)]
    assert np.mean(shares) > 0.95


def test_shrinking_leaves_each_users_curve_smooth(world):
    arms = calibrations(world.manifest, SIZES)
    shrunk = np.column_stack([arm.shrunk(world.scores.uplift[:, i]) for i, arm in enumerate(arms)])
    paid = (VALUE * shrunk > list(SIZES.values())).any(1)
    assert (np.diff(shrunk[paid]) > 0).all(1).mean() > 0.95


@pytest.mark.parametrize("as_sizes", [False, True])
def test_a_dead_arm_among_eight_is_not_paid_for_whatever_is_predicted(as_sizes):
    issued = World.of(as_sizes=as_sizes, dead=["6"]).assign().issued()
    assert "6" not in issued
    assert issued["4"] + issued["8"] > USERS / 4


def test_a_size_with_few_rows_draws_on_the_others():
    world = World.of(shares=[1, 1, 1, 0.005, 1, 1, 1, 1, 1])
    assert world.share_of_best_profit({"6": 6}) > 0.9
    allocation = world.assign({"6": 6})
    total = allocation.incremental
    assert 0.7 * total["estimate"] < total["low"] < world.gained(allocation) < total["high"]


def test_any_number_up_to_the_largest_tried_can_be_offered(world):
    assert world.share_of_best_profit({"7": 7, "11.5": 11.5}) > 0.9
    assert set(world.assign({"07.50": 7.5, "4.0": 4}).issued()) == {"7.5", "4", None}
    with pytest.raises(IdumError, match='"21" is above 20, the largest'):
        world.assign({"21": 21})
    with pytest.raises(IdumError, match="offered twice"):
        world.assign({"7": 7, "7.0": 7})
    for name in ("0", "-3", "nan", "c7"):
        with pytest.raises(IdumError, match="any amount above 0 and up to 20"):
            world.assign({name: 1})


def test_a_named_size_that_the_log_lacks_is_scored_where_both_neighbours_are_supported():
    manifest = sized(trusted(["c5", "c10"]), {"c5": 5, "c7": 7, "c10": 10, "c20": 20})
    supported = np.array([[True, True], [False, True]])
    scores = Scores(np.zeros(2), np.array([[0.05, 0.1]] * 2), np.zeros(2, bool), supported)
    table = scores.table(manifest)
    assert table.columns == ["baseline", "uplift_c5", "uplift_c7", "uplift_c10", "ood"]
    assert table.row(0)[1:4] == (0.05, 0.07, 0.1)
    allocation = allocate(manifest, scores, ["a", "b"], Rule.of({"C7": 7}, 100, None, None))
    assert allocation.assignments["reason"].to_list() == ["selected", "unsupported"]
    for name, problem in (("c20", "above 10"), ("7", "name it in --amounts")):
        with pytest.raises(IdumError, match=problem):
            Rule.of({name: 1}, 100, None, None).offers_for(manifest)


def test_the_curve_keeps_fitted_sizes_and_stays_between_neighbours():
    fitted = [1, 2, 5, 6, 20]
    heights = np.random.default_rng(0).normal(size=(500, 5))
    assert np.array_equal(SizeCurve.of(fitted, fitted).effects(heights), heights)
    between = SizeCurve.of(fitted, [1.3, 4, 5.5, 19]).effects(heights)
    assert ((between - heights[:, :-1]) * (between - heights[:, 1:]) <= 0).all()


def test_the_curve_is_exact_for_a_rising_parabola_and_runs_on_for_one_stretch_only():
    def parabola(amounts):
        return np.array([[amount * (40 - amount) for amount in amounts]], float)

    curve = SizeCurve.of([5, 10], [2, 7, 12, 15, 50]).effects(parabola([5, 10]))
    assert curve[:, :2] == pytest.approx(parabola([2, 7]))
    assert curve[0, 2:] == pytest.approx([340, 400, 400])
