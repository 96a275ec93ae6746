"""Solve a rule that has limits, for users who are held in blocks, by gathering them all."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from idum.allocation.knapsack import Choice
from idum.allocation.limited import LimitedSolution, solve_limited
from idum.allocation.limits import Limit, Scopes
from idum.allocation.narrowing import Block, Keys, MapBlocks
from idum.allocation.rule import Rule
from idum.allocation.solver import NOBODY
from idum.arrays import Flags, Integers


@dataclass(frozen=True)
class LimitedBlock(Block):
    within: Flags
    """[users, limits]"""


@dataclass(frozen=True)
class GatheredSolution:
    """Every user's offer, by their key."""

    keys: Keys
    """In order."""
    offer: Choice
    held_back: Flags
    """The user has no offer, and the budget and `top_k` alone would have given them one."""
    used: Integers
    """Of each of the rule's `limits`."""
    served: int
    upper_bound: float

    def offers(self, block: Block) -> Choice:
        return self.offer[self.keys.searchsorted(block.keys)]

    def kept_by_a_limit(self, block: Block) -> Flags:
        return self.held_back[self.keys.searchsorted(block.keys)]


def solve_gathered(each: MapBlocks, rule: Rule, scopes: Scopes) -> GatheredSolution:
    """The blocks are `LimitedBlock`s. In the order of their keys, the users' own order is lost."""
    users = LimitedBlock.joined(each(lambda block: cast(LimitedBlock, block)))
    # Two ids with one hash cannot be told apart later, and must not both get one's offer.
    twins = np.flatnonzero(np.diff(users.keys) == 0)
    users.gains[twins] = users.gains[twins + 1] = 0

    overall = [Limit(budget=rule.budget)] if rule.budget is not None else []
    overall += [Limit(count=rule.top_k)] if rule.top_k is not None else []
    every = (*rule.limits, *overall)
    added = (0, len(overall))
    within = np.pad(users.within, ((0, 0), added), constant_values=True)
    scopes = Scopes(
        np.pad(scopes.covers, (added, (0, 0)), constant_values=True),
        np.array([limit.budget is None for limit in every]),
    )
    capacities = np.array([limit.capacity for limit in every], np.int64)
    solution = solve_limited(users.gains, users.costs, within, scopes, capacities)
    own = len(rule.limits)
    return GatheredSolution(
        users.keys,
        solution.offer,
        _held_back(users, scopes, capacities - solution.used, solution),
        solution.used[:own],
        int(np.count_nonzero(solution.offer != NOBODY)),
        solution.upper_bound,
    )


def _held_back(
    users: LimitedBlock, scopes: Scopes, left: Integers, solution: LimitedSolution
) -> Flags:
    """One of their offers fits no limit's room, but fits the overall ones or beats their prices."""
    own = users.within.shape[1]
    blocked = np.zeros(users.gains.shape, bool)
    affordable = np.ones(users.gains.shape, bool)
    net = users.gains.copy()
    largest = np.where(scopes.counts, 1, users.costs.max(initial=0))
    for limit, room in enumerate(left):
        taken = 1 if scopes.counts[limit] else users.costs
        if limit >= own:
            affordable &= taken <= room
            net -= solution.prices[limit] * taken
        elif room < largest[limit]:
            blocked |= users.within[:, limit, None] & scopes.covers[limit] & (taken > room)
    wanted = (users.gains > 0) & blocked & (affordable | (net > 0))
    return wanted.any(1) & (solution.offer == NOBODY)
