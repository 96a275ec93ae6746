"""What held-out rows showed governs the money. Predictions here are the truth plus noise."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from idum import IdumError
from idum.allocation import Offer, Rule, allocate, solve
from idum.allocation.calibration import calibrations
from idum.allocation.offer_values import OfferValues
from idum.allocation.permission import cautions
from idum.scoring.scorer import Scores
from tests.support.manifests import assessed, trusted

USERS = 5_000
IDS = list(map(str, range(USERS)))
COSTS = {"c5": 5, "c10": 10}
EFFECTS = {
    "none": lambda a: [0 * a, 0 * a],
    "under": lambda a: [0 * a + 0.05, 0 * a + 0.1],
    "over": lambda a: [0 * a + 0.1, 0 * a + 0.1],
    "strong": lambda a: [0.06 + 0.1 * np.tanh(a), 0.1 + 0.2 * np.tanh(a)],
    "dead": lambda a: [0 * a, 0.1 + 0.2 * np.tanh(a)],
    "mixed": lambda a: [0 * a, np.where(a > 1, 0.25, -0.1)],
    "harm": lambda a: [0 * a - 0.06, 0 * a - 0.06],
    "rare": lambda a: [0.02 * (a > 0), 0.03 * (a > 0)],
}


@dataclass
class World:
    manifest: object
    scores: Scores
    truth: np.ndarray

    @classmethod
    def of(cls, kind, seed=0, rows=12_000, noise=0.03, **log):
        rng, unit = np.random.default_rng(seed), log.get("basket", 1)
        truth = np.column_stack(EFFECTS[kind](rng.normal(size=rows + USERS)))
        predicted = unit * (truth + rng.normal(0, noise, truth.shape))
        manifest = assessed(tuple(COSTS), truth[:rows], predicted[:rows], rng, **log)
        everyone = np.ones((USERS, 2), bool)
        scores = Scores(np.full(USERS, 0.15), predicted[rows:], ~everyone[:, 0], everyone)
        return cls(manifest, scores, unit * truth[rows:])

    def assign(self, budget=10**6, value=None, offers=COSTS, force=False):
        rule = Rule.of(offers, budget, None, value, force)
        return allocate(self.manifest, self.scores, IDS, rule)

    def gained(self, allocation):
        offer = allocation.assignments["offer"].to_numpy()
        return sum(self.truth[offer == arm, i].sum() for i, arm in enumerate(COSTS))

    def profit(self, value):
        allocation = self.assign(value=value)
        return value * self.gained(allocation) - float(allocation.spend)

    def profit_unshrunk(self, value):
        costs = np.array(list(COSTS.values()))
        offer = solve(value * self.scores.uplift - costs, costs).offer
        return (value * self.truth - costs)[np.arange(USERS), offer][offer >= 0].sum()


def test_a_model_that_showed_no_effect_is_refused():
    with pytest.raises(IdumError, match=r"no_effect.*--force") as refusal:
        World.of("none").assign()
    assert "--lower-is-better" not in str(refusal.value)


def test_forced_it_spends_on_its_own_ranking_and_promises_nothing():
    world = World.of("none")
    allocation = world.assign(500, offers={"c5": 5}, force=True)
    chosen = np.flatnonzero(allocation.assignments["offer"].is_not_null())
    assert set(chosen) == set(np.argsort(-world.scores.uplift[:, 0])[:100])
    assert allocation.expected_uplift == 0
    assert allocation.incremental["low"] < 0 < allocation.incremental["high"]


def test_force_changes_nothing_where_an_offer_has_shown_an_effect():
    world = World.of("dead")
    assert world.assign(force=True).assignments.equals(world.assign().assignments)


@pytest.mark.parametrize("value", [None, 10_000.0])
def test_a_campaign_sees_no_gain_in_a_model_that_showed_no_effect(value):
    world = World.of("none")
    worth = OfferValues.of(world.manifest, world.scores, {"c5": Offer(cost=0)}, value)
    assert not worth.gains.any()
    assert set(worth.ruled_out) == {"no_uplift"}


def test_the_refusal_of_an_offer_that_lowers_the_outcome_names_the_flag():
    world = World.of("harm")
    with pytest.raises(IdumError, match="--lower-is-better"):
        world.assign()
    world.manifest.lower_is_better = True
    with pytest.raises(IdumError, match='in lowering "bought"') as refusal:
        world.assign()
    assert "--lower-is-better" not in str(refusal.value)


def test_an_arm_that_raises_the_outcome_for_a_few_and_lowers_it_for_most_names_the_flag():
    world = World.of("mixed")
    assert world.assign().issued()["c10"]
    (caution,) = cautions(world.manifest, ["c10"])
    assert "--lower-is-better" in caution


def test_an_outcome_to_avoid_is_not_a_conversion_to_charge_for():
    world = World.of("strong")
    world.manifest.lower_is_better = True
    with pytest.raises(IdumError, match="outcome to avoid"):
        world.assign(offers={"c5": {"cost": 5, "charged": "on_conversion"}})


def test_a_constant_effect_that_does_not_pay_gets_next_to_nothing():
    worlds = [World.of("under", seed) for seed in range(10)]
    assert max(world.profit_unshrunk(80) for world in worlds) < -2_000
    assert np.mean([float(world.assign(value=80).spend) for world in worlds]) < 250


def test_a_constant_effect_that_pays_goes_to_everyone_whom_it_is_not_predicted_to_harm():
    world = World.of("over")
    assert world.manifest.validation["verdict"] == "same_offer"
    offered = world.assign(value=80).assignments["offer"] == "c5"
    assert offered.fill_null(False).to_list() == (world.scores.uplift[:, 0] > 0).tolist()


@pytest.mark.parametrize(
    ("kind", "value", "log"),
    [
        ("strong", 80, {}),
        ("mixed", 80, {}),
        ("strong", 1, {"basket": 80, "rows": 30_000}),
        ("rare", 800, {"baseline": 0.01, "noise": 0.004, "rows": 30_000}),
    ],
)
def test_a_good_model_keeps_its_profit(kind, value, log):
    world = World.of(kind, **log)
    assert world.profit(value) > 0.95 * world.profit_unshrunk(value) > 0


def test_the_order_within_an_arm_stands_however_little_it_is_trusted():
    world = World.of("over")
    assert calibrations(world.manifest, ["c5"])[0].slope < 0.1
    offered = world.assign(5_000, offers={"c5": 5}).assignments["offer"].is_not_null()
    assert set(np.flatnonzero(offered)) == set(np.argsort(-world.scores.uplift[:, 0])[:1_000])


def test_an_arm_that_does_nothing_gets_no_money_beside_one_that_works():
    world = World.of("dead")
    assert set(world.assign().issued()) == {"c10", None}
    with pytest.raises(IdumError, match=r'no effect of "c5".*It did for "c10"'):
        world.assign(offers={"c5": 5})


def test_an_arm_is_judged_on_the_rows_that_could_get_it():
    late = np.arange(30_000) >= 22_000
    world = World.of("strong", rows=30_000, possible=np.column_stack([~late, late]))
    assert world.profit(80) > 0.95 * world.profit_unshrunk(80)
    allocation = world.assign(10_000)
    assert allocation.expected_uplift == pytest.approx(world.gained(allocation), rel=0.15)


def test_arms_are_found_by_name_in_a_manifest_with_fewer():
    world = World.of("dead")
    expected = world.assign(5_000, offers={"c10": 10}).summary()
    world.manifest.arms = ("C10",)
    world.scores = replace(world.scores, uplift=world.scores.uplift[:, 1:])
    assert world.assign(5_000, offers={"c10": 10}).summary() == expected


@pytest.mark.parametrize("log", [{}, {"basket": 80}, {"rows": 1_500}])
def test_the_total_covers_the_truth_and_does_not_run_high(log):
    covered, said, true = [], 0, 0
    for seed, kind in enumerate(["none", "under", "strong", "dead", "mixed"] * 4):
        world = World.of(kind, seed, **{"rows": 6_000, "noise": 0.06} | log)
        allocation = world.assign(8_000, force=True)
        total, gained = allocation.incremental, world.gained(allocation)
        covered.append(total["low"] <= gained <= total["high"])
        said += allocation.expected_uplift
        true += gained
    assert np.mean(covered) >= 0.9
    assert 0.6 * true < said < 1.1 * true


def test_luck_that_all_groups_share_widens_the_total_and_spares_the_slope():
    manifest = trusted(["a"])
    figures = manifest.validation["arms"]["a"]
    for interval in (figures["average_effect"], *(g["observed"] for g in figures["calibration"])):
        interval["low"] -= 0.3
        interval["high"] += 0.3
    (arm,) = calibrations(manifest, ["a"])
    assert arm.slope > 0.95
    assert 1.96 * arm.groups.error_of(np.full(2, 0.5)) == pytest.approx(0.3, rel=0.15)


def test_the_totals_do_not_depend_on_how_users_are_split_into_blocks(monkeypatch):
    world = World.of("strong")
    whole = world.assign(9_000, 80)
    monkeypatch.setattr("idum.allocation.assignment.BLOCK_USERS", 700)
    split = world.assign(9_000, 80)
    assert split.incremental == pytest.approx(whole.incremental)
    assert split.profit == pytest.approx(whole.profit)
