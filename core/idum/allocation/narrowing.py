"""Solve for any number of users, who stay in their blocks, by narrowing down on one price.

A sample is priced with a little more, and a little less, than its share of the budget and of the
slots. Whoever makes the same choice at all those prices is settled (as in Floyd and Rivest's
selection). That is repeated on the rest until they are few enough to gather and solve. A last pass
checks every settled user at the final prices, so an unlucky sample costs time and never gain.

Samples and ties go by the hash of the id. So the answer does not depend on the users' order, on
how they are split into blocks, or on where the blocks are. Each pass is linear in the users.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from typing import Protocol, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from idum.allocation.knapsack import Choice, Knapsack, total_cost
from idum.allocation.pricing import relax
from idum.allocation.solver import NOBODY, Solution, solve
from idum.arrays import Floats, Indices, Integers

GATHERED_USERS, SAMPLED_USERS = 60_000, 20_000
"""Of up to a million users. With more, both grow as the 2/3 power, so one sample is enough."""
BRACKET_WIDTHS = (4.0, 16.0, math.inf)
"""How much more and less, in standard errors of the sample. The last gathers everyone."""
JITTER = 1e-8
"""Gains are raised by up to this share, too little to reorder scores, to part equal users."""
PROHIBITIVE = 1e200

Keys = NDArray[np.uint64]


def keys_of(ids: Sequence[str] | pl.Series) -> Keys:
    """XXH3, whose values are fixed by its specification: ties break alike in every release."""
    encoded = pl.Series(ids, dtype=pl.String).cast(pl.Binary).to_list()
    return np.fromiter(map(xxh3_64_intdigest, encoded), np.uint64, len(encoded))


@dataclass(frozen=True)
class Block:
    """Some users' gains and costs, with the hash of each one's id."""

    gains: Floats
    costs: Integers
    """[users, offers], like the gains."""
    keys: Keys

    def __getitem__(self, users: Indices) -> Self:
        return type(self)(*(array.take(users, 0) for array in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """In the order of the keys."""
        whole = cls(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))
        return whole[np.argsort(whole.keys)]

    def draw(self, number: int) -> Floats:
        """One of many independent uniform numbers that follow from each key."""
        odd = np.uint64(pow(0x9E3779B97F4A7C15, number + 1, 2**64))
        return (self.keys * odd >> np.uint64(11)).view(np.int64) / 2**53

    def jittered(self, level: int) -> Knapsack:
        problem = Knapsack.of(self.gains, self.costs)
        problem.gains[1:] *= 1 + JITTER * self.draw(2 * level + 1)
        return problem


class MapBlocks(Protocol):
    """Call a function on every block, wherever it is."""

    def __call__[Result](self, function: Callable[[Block], Result], /) -> Sequence[Result]: ...


Bracket = tuple[tuple[float, float], ...]
"""Prices of money and of a slot."""


@dataclass(frozen=True)
class BlockSolution:
    """All that a block needs to work out its own users' offers."""

    brackets: tuple[Bracket, ...]
    keys: Keys
    """Of the users who were gathered, in order."""
    solution: Solution
    served: int
    upper_bound: float

    def offers(self, block: Block) -> Choice:
        choice, rest = _settle(block, self.brackets)
        choice -= 1
        rest = rest[block.keys[rest].argsort()]  # A search is much faster for keys in order.
        choice[rest] = self.solution.offer[self.keys.searchsorted(block.keys[rest])]
        return choice


@dataclass(frozen=True)
class _BlockTotals:
    """The settled users' totals; and the others' number, and a sample of them."""

    gain: float
    cost: int
    served: int
    dearest: int
    rest: int
    sample: Block


def solve_blocks(
    each: MapBlocks, users: int, budget: int | None, top_k: int | None
) -> BlockSolution:
    """`solve`, with the same guarantees, for so many users in all."""
    scale = max(1, users / 1e6) ** (2 / 3)
    for width in BRACKET_WIDTHS:
        brackets: tuple[Bracket, ...] = ()
        expected: float = users if width < math.inf else 0
        while True:
            share = 1.0 if expected <= scale * GATHERED_USERS else scale * SAMPLED_USERS / expected
            totals = _added(each(partial(_totals, brackets=brackets, share=share)))
            total_cost(totals.dearest, users)
            money = None if budget is None else budget - totals.cost
            slots = None if top_k is None else top_k - totals.served
            overdrawn = min(money or 0, slots or 0) < 0
            if overdrawn or len(totals.sample.keys) == totals.rest:
                break
            brackets += (_bracket(totals, len(brackets), money, slots, width),)
            unsettled = len(_settle(totals.sample, brackets[-1:], len(brackets) - 1)[1])
            left = unsettled / max(1, len(totals.sample.keys))
            expected = totals.rest * left if left < 0.9 else 0
        if overdrawn:
            continue
        core = totals.sample
        solution = solve(core.gains, core.costs, money, slots)
        regret = sum(each(partial(_regret, brackets=brackets, final=solution))) if brackets else 0.0
        bound = totals.gain + solution.upper_bound
        if regret <= 1e-9 * (bound + core.gains.clip(0).sum()):
            break
    # Two ids with one hash cannot be told apart later, and must not both get one's offer.
    twins = np.flatnonzero(np.diff(core.keys) == 0)
    solution.offer[twins] = solution.offer[twins + 1] = NOBODY
    served = totals.served + int(np.count_nonzero(solution.offer >= 0))
    return BlockSolution(brackets, core.keys, solution, served, bound + max(regret, 0.0))


def _bracket(
    totals: _BlockTotals, level: int, money: int | None, slots: int | None, width: float
) -> Bracket:
    sample = totals.sample.jittered(level)
    share = sample.users / totals.rest
    budget = sample.budget if money is None else money * share
    sample_slots = sample.users if slots is None else slots * share

    @cache
    def priced(budget: float, sample_slots: float) -> tuple[Choice, tuple[float, float]]:
        within = int(np.clip(budget, 0, sample.budget)), int(np.clip(sample_slots, 0, sample.users))
        choice, plan = relax(replace(sample, budget=within[0], slots=within[1]))
        price = PROHIBITIVE if budget < 0 else plan.price
        return choice, (price, PROHIBITIVE if sample_slots < 0 else plan.slot_price)

    choice, _ = priced(budget, sample_slots)
    # The second terms allow for users too rare to be in the sample.
    money_error = float(np.linalg.norm(sample.cost(choice))) + 3 * totals.dearest
    slots_error = np.count_nonzero(choice) ** 0.5 + 3
    sides = (-width, 0, width)
    budgets = [budget + side * money_error * (money is not None) for side in sides]
    counts = [sample_slots + side * slots_error * (slots is not None) for side in sides]
    prices = {priced(*limits)[1] for limits in product(budgets, counts)}
    if width > BRACKET_WIDTHS[0]:  # The box around them settles fewer users, and is surer.
        prices = set(product(*((min(axis), max(axis)) for axis in zip(*prices, strict=True))))
    return tuple(prices)


def _settle(block: Block, brackets: Sequence[Bracket], first: int = 0) -> tuple[Choice, Indices]:
    """The settled users' choices, 0 for the others, and who those are."""
    choice = np.zeros(len(block.keys), np.intp)
    rest = np.arange(len(block.keys))
    for level, bracket in enumerate(brackets, first):
        problem = block.jittered(level)
        votes = []
        for price, slot_price in bracket:
            offer, net = problem.best(price)
            votes.append(offer * (net > slot_price))
        unsettled = np.flatnonzero(np.not_equal(votes, votes[0]).any(0))
        votes[0][unsettled] = 0
        choice[rest] = votes[0]
        block = block[unsettled]
        rest = rest[unsettled]
    return choice, rest


def _totals(block: Block, brackets: Sequence[Bracket], share: float) -> _BlockTotals:
    choice, rest = _settle(block, brackets)
    served = np.flatnonzero(choice)
    taken = served, choice[served] - 1
    sampled = rest[block.draw(2 * len(brackets))[rest] < share]
    return _BlockTotals(
        float(block.gains[taken].sum()),
        int(block.costs[taken].sum()),
        len(served),
        int(block.costs.max(initial=0)),
        len(rest),
        block if len(sampled) == len(choice) else block[sampled],
    )


def _added(parts: Sequence[_BlockTotals]) -> _BlockTotals:
    return _BlockTotals(
        math.fsum(part.gain for part in parts),
        sum(part.cost for part in parts),
        sum(part.served for part in parts),
        max(part.dearest for part in parts),
        sum(part.rest for part in parts),
        Block.joined([part.sample for part in parts]),
    )


def _regret(block: Block, brackets: Sequence[Bracket], final: Solution) -> float:
    """What the settled users would gain, at the final prices, by choosing again."""
    (choice, rest) = _settle(block, brackets)
    problem = Knapsack.of(block.gains, block.costs)
    best = (problem.best(final.price)[1] - final.slot_price).clip(0)
    held = problem.gain(choice) - final.price * problem.cost(choice)
    loss = best - held + final.slot_price * (choice > 0)
    loss[rest] = 0
    return float(loss.sum())
