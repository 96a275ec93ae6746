"""Unstable features go; causes stay, however the users or the coupon's strength change."""

import numpy as np
import polars as pl
import pytest

from idum_training import simulate
from idum_training.models.registry import settings_for
from idum_training.simulation.targeted import CAUSES, ECHOES
from tests.support.logs import prepare

ROWS = 40_000


def dropped(frame, **roles):
    return set(prepare(frame, environment="week", **roles).unstable(settings_for("idum")))


def weekly(seed, users=None, strength=1.0, follower=None):
    """`a` and `b` cause the effect. `users` changes the features by week; `follower` makes `v`."""
    rng = np.random.default_rng(seed)
    week = rng.integers(6, size=ROWS)
    x = rng.normal(size=(ROWS, 6))
    x = x if users is None else users(x, week)
    effect = np.broadcast_to(strength, 6)[week] * (
        0.1 + 0.07 * np.tanh(x[:, 0]) + 0.06 * np.tanh(x[:, 1])
    )
    base = 0.2 + 0.1 * np.tanh(x[:, 2])
    t = rng.integers(2, size=ROWS)
    luck = rng.random(ROWS)
    frame = pl.DataFrame(x, list("abcdef")).with_columns(week=week, t=t, y=luck < base + t * effect)
    if follower is None:
        return frame
    response = (luck < base + effect) * 1.0 - (luck < base)
    return frame.with_columns(v=follower(effect, response, week, rng))


@pytest.mark.parametrize("world", ["proxy", "spurious"])
def test_the_echoes_of_a_simulated_world_are_found(world):
    log = simulate(world, seed=100).log
    echoes = np.random.default_rng(100).permutation(40)[CAUSES : CAUSES + ECHOES]
    found = dropped(log, treatment="coupon", control="none", outcome="bought", id="user_id")
    assert found == {f"x{j}" for j in echoes}


@pytest.mark.parametrize(
    "follower",
    [
        lambda effect, response, week, rng: (0.5 + 0.4 * week) * response + rng.normal(size=ROWS),
        lambda effect, response, week, rng: (4 + 3 * week) * effect + rng.normal(size=ROWS),
        lambda effect, response, week, rng: (
            (response > 0) ^ (rng.random(ROWS) < 0.05 + 0.07 * week)
        ),
    ],
    ids=["response", "effect", "flag"],
)
def test_a_lone_follower_is_found(follower):
    assert dropped(weekly(0, follower=follower)) == {"v"}


def mixed(x, week):
    share = (0.15 * week - 0.3)[:, None]
    return x + share * np.roll(x, 1, 1)


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"users": lambda x, week: x + 0.5 * (week[:, None] - 2.5)},
        {"users": lambda x, week: x * (0.6 + 0.25 * week[:, None])},
        {"users": mixed},
        {"strength": np.linspace(0.4, 1.8, 6)},
    ],
    ids=["nothing", "means", "spreads", "correlations", "strength"],
)
def test_causes_are_kept(change):
    assert not dropped(weekly(0, **change)) & {"a", "b"}


def test_a_kept_feature_is_never_dropped():
    frame = weekly(
        0, follower=lambda effect, response, week, rng: week * response + rng.normal(size=ROWS)
    )
    assert dropped(frame, keep=["v"]) == set()
