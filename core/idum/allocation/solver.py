"""Solve the knapsack: price it, spend what is left over, then settle the closest calls exactly."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from idum.allocation.exact import improve
from idum.allocation.knapsack import Choice, Knapsack
from idum.allocation.pricing import PricedChoice, relax
from idum.arrays import Floats, Integers

EXACT_USERS = 50
NOBODY = -1


@dataclass(frozen=True)
class Solution:
    """The offers chosen, a bound on the best possible gain, and the shadow prices at the end."""

    offer: NDArray[np.intp]
    """For each user, the column of their offer, or NOBODY."""
    upper_bound: float
    """The optimum of the linear relaxation."""
    price: float
    slot_price: float


def solve(
    gains: Floats,
    costs: Integers,
    budget: int | None = None,
    top_k: int | None = None,
) -> Solution:
    """Give each user at most one offer, and none whose gain is not above zero.

    `gains` is [users, offers], and `costs` broadcasts to it. The total is within one user's gain
    of `upper_bound`, and is the optimum for up to 50 users. Ties go to the earlier user.
    """
    problem = Knapsack.of(gains, costs, budget, top_k)
    if problem.users == 0:
        return Solution(np.empty(0, np.intp), 0.0, 0.0, 0.0)
    choice, plan = relax(problem)
    if plan.cost > problem.budget or plan.price > 0:
        choice = _top_up(problem, _settle(problem, _top_up(problem, choice), plan))
    bound = max(plan.bound(problem.budget), float(problem.gain(choice).sum()))
    return Solution(choice - 1, bound, plan.price, plan.slot_price)


def _top_up(problem: Knapsack, choice: Choice) -> Choice:
    """Take the best-paying improvements that still fit, until none does."""
    while True:
        more_gain = problem.gains - problem.gain(choice)
        more_cost = problem.costs - problem.cost(choice)
        left = problem.budget - problem.cost(choice).sum()
        slots = problem.slots - np.count_nonzero(choice)
        fits = (more_gain > 0) & (more_cost <= left) & ((choice > 0) | (slots > 0))
        users = np.flatnonzero(fits.any(0))
        if not len(users):
            return choice
        rate = np.where(fits[:, users], more_gain[:, users] / more_cost[:, users].clip(1), 0)
        order = np.argsort(-rate.max(0), kind="stable")
        users = users[order]
        offers = rate.argmax(0)[order]
        taken = (more_cost[offers, users].clip(0).cumsum() <= left) & (
            (choice[users] == 0).cumsum() <= slots
        )
        choice = choice.copy()
        choice[users[taken]] = offers[taken]


def _settle(problem: Knapsack, choice: Choice, plan: PricedChoice) -> Choice:
    """Solve exactly for the users who lose least, at the plan's prices, by another choice."""
    net = problem.gains - plan.price * problem.costs
    net[1:] -= plan.slot_price
    held = np.take_along_axis(net, choice[None], 0)[0]
    np.put_along_axis(net, choice[None], -np.inf, 0)
    loss = held - net.max(0)
    cut = np.partition(loss, min(EXACT_USERS, problem.users) - 1)[:EXACT_USERS].max()
    close = np.flatnonzero(loss <= cut)
    core = close[np.argsort(loss[close], kind="stable")[:EXACT_USERS]][::-1]

    others = choice.copy()
    others[core] = 0
    rest = problem.among(
        core,
        problem.budget - int(problem.cost(others).sum()),
        problem.slots - int(np.count_nonzero(others)),
    )
    others[core] = improve(rest, choice[core], plan.price, plan.slot_price)
    return others
