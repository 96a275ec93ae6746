"""A multiple-choice knapsack with many limits, and the moves that make a choice fit them.

What is used of a limit is always counted in whole numbers. Prices only say whom to move first.
"""

from dataclasses import dataclass, replace

import numpy as np

from idum.allocation.knapsack import Choice
from idum.allocation.limits import Scopes
from idum.arrays import Flags, Floats, Indices, Integers

CHUNK_USERS = 16_384


@dataclass(frozen=True)
class Packing:
    """Give each user one option, for the most gain within every limit. Option 0 is no offer."""

    gains: Floats
    """[users, options]. An offer that may not be made is -inf."""
    costs: Integers
    within: Flags
    """[limits, users]"""
    scopes: Scopes
    """Over the options. No limit covers option 0."""
    capacities: Integers

    def among(self, users: Indices, choice: Choice | None = None) -> Packing:
        """For these users alone. Given a `choice`, in the room that the others' choices leave."""
        capacities = self.capacities
        if choice is not None:
            others = choice.copy()
            others[users] = 0
            capacities = self.left(others)
        return replace(
            self,
            gains=self.gains[users],
            costs=self.costs[users],
            within=self.within.take(users, 1),
            capacities=capacities,
        )

    def taken(self, limit: int, users: Indices, options: Choice) -> Integers:
        """What each of these users would take of a limit, with that option."""
        counted = self.within[limit, users] & self.scopes.covers[limit, options]
        return counted * (1 if self.scopes.counts[limit] else self.costs[users, options])

    def left(self, choice: Choice) -> Integers:
        """[limits]: the room that is left, below 0 where a limit is broken."""
        served = np.flatnonzero(choice)
        options = choice[served]
        used = [self.taken(limit, served, options).sum() for limit in range(len(self.capacities))]
        return self.capacities - np.array(used, np.int64)

    def net(self, prices: Floats) -> Floats:
        """[users, options]: the gains less the limits' tolls."""
        net = self.gains.copy()
        for start in range(0, len(net), CHUNK_USERS):
            rows = slice(start, start + CHUNK_USERS)
            net[rows] -= self.scopes.tolls(prices, self.within[:, rows].T, self.costs[rows])
        return net

    def gain(self, choice: Choice) -> float:
        return float(picked(self.gains, choice).sum())


def picked(values: Floats, choice: Choice) -> Floats:
    """Each user's value for their own option."""
    return values[np.arange(len(choice)), choice]


def margins(net: Floats, choice: Choice) -> Floats:
    """[users]: what each would lose by their best other option."""
    others = np.asfortranarray(np.where(np.arange(net.shape[1]) == choice[:, None], -np.inf, net))
    return picked(net, choice) - others.max(1)


def repaired(problem: Packing, choice: Choice, net: Floats) -> Choice:
    """Take offers back, the closest calls first, until no limit is broken."""
    choice = choice.copy()
    broken = np.flatnonzero(problem.left(choice) < 0)
    served = np.flatnonzero(choice)
    if len(broken):
        served = served[np.argsort(margins(net, choice)[served], kind="stable")]
    for limit in broken.tolist():
        taken = problem.taken(limit, served, choice[served])
        excess = taken.sum() - problem.capacities[limit]
        choice[served[(taken > 0) & (taken.cumsum() - taken < excess)]] = 0
    return choice


def topped_up(problem: Packing, choice: Choice, net: Floats) -> Choice:
    """Make the changes that gain and still fit, the best at the prices first, while any does."""
    choice = choice.copy()
    while True:
        left = problem.left(choice)
        users, options = np.nonzero(problem.gains > picked(problem.gains, choice)[:, None])
        users, options = _fitting(problem, choice, left, users, options)
        if not len(users):
            return choice
        order = np.argsort(net[users, choice[users]] - net[users, options], kind="stable")
        users, options = users[order], options[order]
        while len(users):
            firsts = np.sort(np.unique(users, return_index=True)[1])
            movers, new = users[firsts], options[firsts]
            fits = np.ones(len(movers), bool)
            for limit, room in enumerate(left):
                more = _more(problem, choice, limit, movers, new).clip(0)
                fits &= (more == 0) | (more.cumsum() <= room)
            movers, new = movers[fits], new[fits]
            left -= [_more(problem, choice, limit, movers, new).sum() for limit in range(len(left))]
            choice[movers] = new
            better = problem.gains[users, options] > problem.gains[users, choice[users]]
            users, options = _fitting(problem, choice, left, users[better], options[better])


def _more(problem: Packing, choice: Choice, limit: int, users: Indices, new: Choice) -> Integers:
    return problem.taken(limit, users, new) - problem.taken(limit, users, choice[users])


def _fitting(
    problem: Packing, choice: Choice, left: Integers, users: Indices, options: Choice
) -> tuple[Indices, Choice]:
    """Of these changes, those that would fit if each were the only one."""
    largest = np.where(problem.scopes.counts, 1, problem.costs[users, options].max(initial=0))
    for limit in np.flatnonzero(left < largest)[::-1].tolist():
        fits = _more(problem, choice, limit, users, options) <= left[limit]
        users, options = users[fits], options[fits]
    return users, options
