"""Followers go; causes stay, however the users or the offer's effect change."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from idum_training import simulate
from idum_training.data import folds
from idum_training.models.registry import settings_for
from idum_training.nuisance.estimates import fit_nuisance
from idum_training.nuisance.propensity import Propensity
from idum_training.simulation.targeted import CAUSES, ECHOES
from idum_training.stability.screen import unstable_features
from tests.support.logs import SHOP, log_of, prepare

ROWS = 40_000
WEEK = np.arange(ROWS) % 6


def noise(seed):
    return np.random.default_rng([1, seed]).normal(size=ROWS)


def usual(x):
    return 0.1 + 0.07 * np.tanh(x[:, 0]) + 0.06 * np.tanh(x[:, 1])


def weekly(users=lambda x: x, effect=usual, chance=lambda x: 0.5):
    """A log in which `a` and `b` cause the effect; then each row's effect and hidden response."""
    rng = np.random.default_rng(0)
    x = users(rng.normal(size=(ROWS, 6)))
    base = 0.2 + 0.1 * np.tanh(x[:, 2])
    offered = np.broadcast_to(chance(x), ROWS)
    t = rng.random(ROWS) < offered
    luck = rng.random(ROWS)
    frame = pl.DataFrame(x, list("abcdef")).with_columns(
        week=WEEK, t=t, y=luck < base + t * effect(x), p=np.where(t, offered, 1 - offered)
    )
    return frame, effect(x), (luck < base + effect(x)) * 1.0 - (luck < base)


def dropped(frame, **changes):
    log = replace(log_of(frame, environment="week", propensity="p"), **changes)
    nuisance = fit_nuisance(log, Propensity(log.logged.every_arm), folds.by_user(log, 0), 0)
    return set(unstable_features(log, nuisance, log.environments.group))


def by_week(values):
    """Standardised within each week."""
    column = pl.Series("v", values).to_frame().with_columns(week=WEEK)
    v = pl.col("v")
    return column.select(((v - v.mean()) / v.std()).over("week")).to_series()


@pytest.mark.parametrize("world", ["proxy", "spurious"])
def test_the_followers_of_a_simulated_world_are_found(world):
    prepared = prepare(simulate(world, seed=100).log, environment="week", **SHOP)
    echoes = np.random.default_rng(100).permutation(40)[CAUSES : CAUSES + ECHOES]
    found = set(prepared.unstable(settings_for("idum")))
    assert found <= {f"x{j}" for j in echoes}
    assert len(found) >= ECHOES - 1


FOLLOWERS = {
    "response": lambda effect, response: (0.5 + 0.4 * WEEK) * response + noise(0),
    "effect": lambda effect, response: (4 + 3 * WEEK) * effect + noise(0),
    "flag": lambda effect, response: (response > 0) ^ (noise(0) > 1.7 - 0.3 * WEEK),
    "standardised": lambda effect, response: by_week((0.2 + 0.5 * WEEK) * response + noise(0)),
    "flips": lambda effect, response: np.where(WEEK < 4, 1.5, -1.5) * response + noise(0),
    "category": lambda effect, response: np.array(["low", "middle", "high"])[
        np.digitize((0.2 + 0.5 * WEEK) * response + noise(0), [0, 1])
    ],
}


@pytest.mark.parametrize("kind", FOLLOWERS)
def test_a_lone_follower_is_found(kind):
    frame, effect, response = weekly()
    assert dropped(frame.with_columns(v=FOLLOWERS[kind](effect, response))) == {"v"}


def test_followers_that_rise_together_are_not_taken_for_a_stronger_offer():
    frame, _, response = weekly()
    group = {f"v{j}": (1 + WEEK) * response + noise(j) for j in range(6)}
    assert dropped(frame.with_columns(**group)) == set(group)


def test_the_last_follower_of_a_hidden_trait_goes_with_the_others():
    frame, _, _ = weekly(effect=lambda x: usual(x) + 0.12 * np.tanh(noise(9)))
    group = {f"v{j}": 0.25 * (1 + WEEK) * noise(9) + noise(j) for j in range(3)}
    assert dropped(frame.with_columns(**group)) == set(group)


def moved(x):
    return np.where(WEEK < 3, usual(x), usual(x[:, 3:]))


def correlated(x):
    return x + 0.8 * noise(8)[:, None]


CHANGES = {
    "means": {"users": lambda x: x + 0.5 * (WEEK[:, None] - 2.5)},
    "spreads": {"users": lambda x: x * (0.6 + 0.25 * WEEK[:, None])},
    "correlations": {"users": lambda x: x + (0.15 * WEEK[:, None] - 0.3) * np.roll(x, 1, 1)},
    "strength": {"effect": lambda x: (0.4 + 0.28 * WEEK) * usual(x)},
    "moved": {"effect": moved},
    "moved among correlated users": {"users": correlated, "effect": moved},
    "campaigns": {
        "effect": moved,
        "chance": lambda x: np.where((WEEK == 0) | (moved(x) > 0.14), 0.5, 0.0),
    },
}


@pytest.mark.parametrize("change", CHANGES)
def test_nothing_is_dropped_when_the_users_change_or_the_effect_does(change):
    assert dropped(weekly(**CHANGES[change])[0]) == set()


def test_causes_stay_when_later_weeks_hold_only_those_who_respond():
    frame, effect, _ = weekly(effect=moved)
    assert dropped(frame.filter((WEEK == 0) | (effect > 0.1))) == set()


def test_a_cause_stays_when_some_weeks_did_not_record_it():
    frame, _, _ = weekly(users=correlated)
    gaps = (WEEK < 2) | ((WEEK == 2) & (noise(0) > 0))
    frame = frame.with_columns(
        a=pl.when(pl.Series(~gaps)).then("a"), b=pl.when(pl.col("week") < 5).then("b").otherwise(0)
    )
    assert dropped(frame) == set()


def test_weeks_that_compare_nothing_or_no_longer_count_are_passed_over():
    frame, effect, response = weekly(chance=lambda x: 0.5 * (WEEK > 0))
    frame = frame.with_columns(v=FOLLOWERS["flips"](effect, response))
    assert dropped(frame) == {"v"}
    assert dropped(frame, relevance=1.0 * (WEEK < 4)) == set()


def test_a_kept_feature_is_never_dropped():
    frame, effect, response = weekly()
    frame = frame.drop("p").with_columns(v=FOLLOWERS["response"](effect, response))
    assert prepare(frame, environment="week", keep=["v"]).unstable(settings_for("idum")) == {}
