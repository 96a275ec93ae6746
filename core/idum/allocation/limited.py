"""Solve under many limits together: price them all, round, and search the closest calls.

Past `PRICED_USERS`, a sample is priced first, and only the users nearest to indifference are priced
again, in the room that the others leave. Whoever would then choose otherwise joins them, until
nobody would. Any prices give a true bound, so an unlucky sample costs only time.
"""

from dataclasses import dataclass, replace

import numpy as np

from idum.allocation.beam import searched
from idum.allocation.knapsack import Choice, total_cost
from idum.allocation.limit_prices import limit_prices
from idum.allocation.limits import Scopes
from idum.allocation.packing import Packing, margins, picked, repaired, topped_up
from idum.arrays import Flags, Floats, Indices, Integers

PRICED_USERS = 15_000
"""Of up to 100,000 users. With more, it grows as the 2/3 power."""
JITTER = 1e-5
"""Gains are raised by up to this share while they are priced, to part equal users."""
PRECISION = 1e-5
SEARCHED_USERS = 100
CLOSE_ENOUGH = 5e-5
"""A choice within this share of the bound is not searched further."""


@dataclass(frozen=True)
class LimitedSolution:
    """The offers chosen, a bound on the best possible gain, and the state of each limit."""

    offer: Indices
    """For each user, the column of their offer, or NOBODY."""
    upper_bound: float
    """The linear relaxation's optimum, or a little above it."""
    prices: Floats
    used: Integers


def solve_limited(
    gains: Floats, costs: Integers, within: Flags, scopes: Scopes, capacities: Integers
) -> LimitedSolution:
    """Give each user at most one offer, and none whose gain is not above zero.

    `gains` and `costs` are [users, offers], and `within` is [users, limits]. A budget and `top_k`
    are limits like any other. Ties are parted by the users' places in the arrays.
    """
    total_cost(int(costs.max(initial=0)), len(gains))
    no_offer = ((0, 0), (1, 0))
    problem = Packing(
        np.pad(np.where(gains > 0, gains, -np.inf), no_offer),
        np.pad(costs, no_offer),
        np.ascontiguousarray(within.T),
        replace(scopes, covers=np.pad(scopes.covers, no_offer)),
        capacities,
    )
    rng = np.random.default_rng(0)
    jittered = replace(
        problem, gains=problem.gains * rng.uniform(1, 1 + JITTER, problem.gains.shape)
    )
    prices, choice = _relaxed(jittered, rng)
    net = problem.net(prices)
    bound = float(net.max(1).sum() + prices @ capacities)
    choice = topped_up(problem, repaired(problem, choice, net), net)
    if problem.gain(choice) < (1 - CLOSE_ENOUGH) * bound:
        close = np.argsort(margins(net, choice), kind="stable")[:SEARCHED_USERS][::-1]
        choice[close] = searched(problem.among(close, choice), choice[close], prices)
        choice = topped_up(problem, choice, net)
    used = capacities - problem.left(choice)
    return LimitedSolution(choice - 1, max(bound, problem.gain(choice)), prices, used)


def _relaxed(problem: Packing, rng: np.random.Generator) -> tuple[Floats, Choice]:
    """The relaxation's prices, and what users choose at them, which may just break a limit."""
    users = len(problem.gains)
    few = int(PRICED_USERS * max(1, users / 100_000) ** (2 / 3))
    if users <= 2 * few:
        prices = _prices(problem, PRECISION)
        return prices, problem.net(prices).argmax(1)

    sample = problem.among(rng.choice(users, few, replace=False))
    prices = _prices(sample, 100 * PRECISION, np.full(few, users / few))
    net = problem.net(prices)
    choice = net.argmax(1)
    doubt = margins(net, choice) / problem.gains.max(1).clip(1e-300)
    undecided = np.zeros(users, bool)
    undecided[np.argpartition(doubt, few)[:few]] = True
    while True:
        rest = problem.among(np.flatnonzero(undecided), choice)
        # Where the others alone leave no room, the sample misjudged a limit. They join too.
        joining = np.zeros(users, bool)
        for limit in np.flatnonzero(rest.capacities <= 0).tolist():
            takers = np.flatnonzero(
                ~undecided & (problem.taken(limit, np.arange(users), choice) > 0)
            )
            joining[takers[np.argsort(doubt[takers], kind="stable")[:few]]] = True
        if not joining.any():
            prices = _prices(rest, PRECISION, start=prices)
            net = problem.net(prices)
            joining = ~undecided & (net.max(1) > picked(net, choice))
            if not joining.any():
                return prices, net.argmax(1)
        undecided |= joining


def _prices(
    problem: Packing, precision: float, weights: Floats | None = None, start: Floats | None = None
) -> Floats:
    return limit_prices(
        problem.gains[:, 1:].clip(0),
        problem.costs[:, 1:],
        problem.within.T,
        replace(problem.scopes, covers=problem.scopes.covers[:, 1:]),
        problem.capacities,
        weights,
        start,
        precision,
    )
