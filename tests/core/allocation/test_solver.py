"""The knapsack solver against brute force and HiGHS."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from idum import IdumError
from idum.allocation import NOBODY, solve

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


@st.composite
def problems(draw, users, offers=4):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = (draw(users), draw(st.integers(1, offers)))
    costs = rng.integers(0, 25, shape if draw(st.booleans()) else shape[1]) * np.ones(shape, int)
    gains = {
        "spread": rng.normal(0.03, 0.05, shape),
        "tied": rng.integers(-1, 4, shape) / 8,
        "nearly proportional": 0.01 * costs + rng.uniform(0, 0.003, shape),
    }[draw(st.sampled_from(["spread", "tied", "nearly proportional"]))]
    rule = draw(st.sampled_from(["budget", "top_k", "both"]))
    budget = None if rule == "top_k" else int(rng.integers(0, costs.max(1).sum() + 2))
    top_k = None if rule == "budget" else int(rng.integers(0, shape[0] + 2))
    return gains, costs, budget, top_k


def total(gains, costs, budget, top_k):
    """Solve, check that the answer keeps every limit, and return its gain and its bound."""
    solution = solve(gains, costs, budget, top_k)
    users = np.flatnonzero(solution.offer != NOBODY)
    picked = (users, solution.offer[users])
    assert budget is None or costs[picked].sum() <= budget
    assert top_k is None or len(users) <= top_k
    assert (gains[picked] > 0).all()
    return gains[picked].sum(), solution.upper_bound


def highs(gains, costs, budget, top_k, whole):
    users, offers = gains.shape
    limits = [LinearConstraint(sparse.kron(sparse.eye(users), np.ones(offers)), ub=1)]
    if budget is not None:
        limits.append(LinearConstraint(costs.ravel(), ub=budget))
    if top_k is not None:
        limits.append(LinearConstraint(np.ones(gains.size), ub=top_k))
    result = milp(
        -1e3 * gains.ravel(),
        constraints=limits,
        bounds=Bounds(0, 1),
        integrality=int(whole),
        options={"mip_rel_gap": 0},
    )
    return -result.fun / 1e3


@seeded
@given(problems(st.integers(1, 6), offers=3))
def test_agrees_with_brute_force(problem):
    gains, costs, budget, top_k = problem
    best = 0.0
    for offers in itertools.product(range(-1, gains.shape[1]), repeat=len(gains)):
        picks = [(user, offer) for user, offer in enumerate(offers) if offer >= 0]
        within_budget = budget is None or sum(costs[pick] for pick in picks) <= budget
        if within_budget and (top_k is None or len(picks) <= top_k):
            best = max(best, sum(gains[pick] for pick in picks))
    assert total(*problem)[0] == pytest.approx(best, abs=1e-12)


@seeded
@given(problems(st.integers(7, 50)))
def test_is_optimal_for_up_to_fifty_users(problem):
    assert total(*problem)[0] == pytest.approx(highs(*problem, whole=True), abs=1e-7)


@seeded
@given(problems(st.integers(51, 600)))
def test_bound_is_the_relaxation_and_at_most_one_users_gain_away(problem):
    gain, bound = total(*problem)
    assert bound == pytest.approx(highs(*problem, whole=False), abs=1e-7)
    assert bound - gain <= max(problem[0].max(), 0) + 1e-9


def test_beats_greedy():
    gain, _ = total(np.array([[0.10], [0.07], [0.07]]), np.array([[6], [5], [5]]), 10, None)
    assert gain == pytest.approx(0.14)


def test_nobody_is_chosen_when_every_uplift_is_negative():
    assert (solve(-np.ones((9, 2)), np.zeros(2, int), top_k=5).offer == NOBODY).all()


def test_money_too_little_for_the_best_offer_goes_to_a_cheaper_one():
    gains = np.tile([0.0001, 0.5], (500, 1))
    offer = solve(gains, np.array([1, 300]), budget=599).offer
    assert np.bincount(offer + 1).tolist() == [200, 299, 1]


def test_gains_proportional_to_distinct_costs_still_end():
    costs = np.random.default_rng(0).integers(10**8, 10**9, (50, 1))
    gain, bound = total(costs / 1e9, costs, int(costs.sum() // 2), None)
    assert gain == pytest.approx(bound, rel=1e-5)


def test_costs_that_would_overflow_are_refused():
    with pytest.raises(IdumError, match="larger unit"):
        solve(np.ones((100, 1)), np.array([10**18]), budget=5)
