"""The solver for many limits, against HiGHS."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from idum.allocation import limited
from idum.allocation.limit_prices import limit_prices
from idum.allocation.limited import solve_limited
from idum.allocation.limits import Scopes


@dataclass
class World:
    gains: np.ndarray
    costs: np.ndarray
    within: np.ndarray
    scopes: Scopes
    capacities: np.ndarray

    @property
    def taken(self):
        """[limits, users, offers]"""
        amounts = np.where(self.scopes.counts[:, None, None], 1, self.costs)
        return amounts * self.within.T[:, :, None] * self.scopes.covers[:, None, :]

    def used(self, offer):
        return (self.taken * (offer[:, None] == np.arange(3))).sum((1, 2))

    def gain(self, offer):
        return self.gains[offer[:, None] == np.arange(3)].sum()

    def optimum(self, whole=False):
        users = len(self.gains)
        one_each = sparse.kron(sparse.eye(users), np.ones((1, 3)))
        rows = sparse.vstack([self.taken.reshape(len(self.capacities), -1), one_each])
        limits = LinearConstraint(rows, ub=np.append(self.capacities, np.ones(users)))
        found = milp(
            -self.gains.ravel(),
            constraints=limits,
            integrality=whole,
            bounds=Bounds(0, 1),
            options={"mip_rel_gap": 0},
        )
        return -found.fun


def world(seed, users, limits=10, kinds=None):
    """Limit 0 is a budget for all, limit 2 repeats limit 1, and some have nobody within."""
    rng = np.random.default_rng(seed)
    kind = rng.integers(kinds, size=users) % users if kinds else np.arange(users)
    gains = (rng.normal(1, 1, (users, 1)) * [1, 1.6, 2] + rng.normal(0.3, 0.3, (users, 3)))[kind]
    costs = np.array([seed % 3 * 250, 1000, 2000]) * np.ones((users, 1))
    costs = (costs * (rng.uniform(0.2, 1, (users, 3)) if seed % 2 else 1))[kind].astype(np.int64)
    within = rng.random((users, limits)) < rng.choice([0, 0.1, 0.3, 0.6, 1], limits)
    covers = (rng.random((limits, 1)) < 0.7) | (np.arange(3) == rng.integers(3, size=(limits, 1)))
    counts = rng.random(limits) < 0.4
    within[:, 0], covers[0], counts[0] = True, True, False
    within[:, 2], covers[2], counts[2] = within[:, 1], covers[1], counts[1]
    made = World(gains, costs, within, Scopes(covers, counts), np.zeros(limits))
    made.capacities = (made.taken.sum((1, 2)) * rng.uniform(0.05, 0.25, limits)).astype(np.int64)
    made.capacities[2] = made.capacities[1]
    made.capacities[-1] *= seed % 4 > 0 or made.within[:, -1].all()
    return made


def checked(made):
    solution = solve_limited(**vars(made))
    assert (solution.used == made.used(solution.offer)).all()
    assert (solution.used <= made.capacities).all()
    assert (made.gains[solution.offer[:, None] == np.arange(3)] > 0).all()
    return solution


@pytest.mark.parametrize("seed", range(12))
def test_a_few_users_get_the_optimum(seed):
    made = world(seed, users=1 + 2 * seed, kinds=3 if seed % 5 == 0 else None)
    solution = checked(made)
    assert made.gain(solution.offer) == pytest.approx(made.optimum(whole=True), rel=1e-4)
    assert solution.upper_bound >= made.optimum() * (1 - 1e-9)


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize(("seed", "kinds"), [(0, None), (1, None), (2, 1), (3, 5)])
def test_many_users_come_within_a_thousandth_of_the_relaxation(seed, kinds, sampled, monkeypatch):
    if sampled:
        monkeypatch.setattr(limited, "PRICED_USERS", 100)
    made = world(seed, users=4_000, kinds=kinds)
    solution, relaxation = checked(made), made.optimum()
    assert made.gain(solution.offer) >= 0.999 * relaxation
    assert relaxation * (1 - 1e-9) <= solution.upper_bound <= relaxation * 1.0001


def test_with_nothing_to_gain_or_nobody_to_serve_nothing_is_used():
    made = world(0, users=5)
    assert not checked(replace(made, gains=-abs(made.gains))).used.any()
    assert checked(world(0, users=0)).upper_bound == 0


@pytest.mark.parametrize(
    ("seed", "limits", "kinds", "gain_scale", "cost_scale"),
    [(0, 10, None, 1e-6, 1e9), (1, 10, 1, 1e12, 1e-3), (2, 200, None, 1, 1), (3, 10, 4, 1, 1)],
)
def test_prices_fill_the_limits_that_bind_from_any_start(
    seed, limits, kinds, gain_scale, cost_scale
):
    made = world(seed, 2_000, limits, kinds)
    rng = np.random.default_rng(seed)
    made.gains = made.gains * gain_scale * rng.uniform(1, 1.01, made.gains.shape)
    made.costs = made.costs * cost_scale
    made.capacities = made.capacities * np.where(made.scopes.counts, 1.0, cost_scale)
    made.capacities[3] = np.inf
    problem = made.gains, made.costs, made.within, made.scopes, made.capacities * 40
    weights = np.full(2_000, 40.0)
    cold = limit_prices(*problem, weights)
    for start in (cold, cold * rng.lognormal(0, 5, limits), np.full(limits, 1e30)):
        prices = limit_prices(*problem, weights, start)
        net = made.gains - made.scopes.tolls(prices, made.within, made.costs)
        used = made.used(np.where(net.max(1) > 0, net.argmax(1), -1))
        two_users = 2 * np.where(made.scopes.counts, 1, made.costs.max())
        assert (prices >= 0).all()
        assert (used <= 1.005 * made.capacities + two_users * (made.capacities > 0)).all()
        assert (used >= 0.995 * made.capacities - two_users)[prices > 0].all()
