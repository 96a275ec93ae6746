"""Solve for any number of users, who stay in their blocks, by narrowing down on one price.

A sample is priced with a little more, and a little less, than its share of the budget and of the
places. Whoever makes the same choice at all those prices is settled (as in Floyd and Rivest's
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
from typing import Protocol, Self, TypeVar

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
CAUTIONS = (4.0, 16.0, math.inf)
"""How much more and less, in standard errors of the sample. The last gathers everyone."""
NUDGE = 1e-8
"""Gains are raised by up to this share, too little to reorder scores, to part equal users."""
PROHIBITIVE = 1e200

Keys = NDArray[np.uint64]
Result = TypeVar("Result")


def keys_of(ids: Sequence[str] | pl.Series) -> Keys:
    """XXH3, whose values are fixed by its specification: ties break alike in every release."""
    encoded = pl.Series(ids, dtype=pl.String).cast(pl.Binary).to_list()
    return np.fromiter(map(xxh3_64_intdigest, encoded), np.uint64, len(encoded))


@dataclass(frozen=True)
class Block:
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

    def nudged(self, level: int) -> Knapsack:
        problem = Knapsack.of(self.gains, self.costs)
        problem.gains[1:] *= 1 + NUDGE * self.draw(2 * level + 1)
        return problem


class Each(Protocol):
    """Call a function on every block, wherever it is."""

    def __call__(self, function: Callable[[Block], Result], /) -> Sequence[Result]: ...


Sieve = tuple[tuple[float, float], ...]
"""Prices of money and of a place."""


@dataclass(frozen=True)
class Verdict:
    """All that a block needs to work out its own users' offers."""

    sieves: tuple[Sieve, ...]
    keys: Keys
    """Of the users who were gathered, in order."""
    solution: Solution
    served: int
    upper_bound: float

    def offers(self, block: Block) -> Choice:
        choice, rest = _sift(block, self.sieves)
        choice -= 1
        rest = rest[block.keys[rest].argsort()]  # A search is much faster for keys in order.
        choice[rest] = self.solution.offer[self.keys.searchsorted(block.keys[rest])]
        return choice


@dataclass(frozen=True)
class _Survey:
    """The settled users' totals; and the others' number, and a sample of them."""

    gain: float
    cost: int
    served: int
    dearest: int
    rest: int
    sample: Block


def solve_blocks(each: Each, users: int, budget: int | None, top_k: int | None) -> Verdict:
    """`solve`, with the same guarantees, for so many users in all."""
    scale = max(1, users / 1e6) ** (2 / 3)
    for caution in CAUTIONS:
        sieves: tuple[Sieve, ...] = ()
        expected: float = users if caution < math.inf else 0
        while True:
            share = 1.0 if expected <= scale * GATHERED_USERS else scale * SAMPLED_USERS / expected
            survey = _added(each(partial(_survey, sieves=sieves, share=share)))
            total_cost(survey.dearest, users)
            money = None if budget is None else budget - survey.cost
            places = None if top_k is None else top_k - survey.served
            overdrawn = min(money or 0, places or 0) < 0
            if overdrawn or len(survey.sample.keys) == survey.rest:
                break
            sieves += (_sieve(survey, len(sieves), money, places, caution),)
            unsettled = len(_sift(survey.sample, sieves[-1:], len(sieves) - 1)[1])
            left = unsettled / max(1, len(survey.sample.keys))
            expected = survey.rest * left if left < 0.9 else 0
        if overdrawn:
            continue
        core = survey.sample
        solution = solve(core.gains, core.costs, money, places)
        regret = sum(each(partial(_regret, sieves=sieves, final=solution))) if sieves else 0.0
        bound = survey.gain + solution.upper_bound
        if regret <= 1e-9 * (bound + core.gains.clip(0).sum()):
            break
    # Two ids with one hash cannot be told apart later, and must not both get one's offer.
    twins = np.flatnonzero(np.diff(core.keys) == 0)
    solution.offer[twins] = solution.offer[twins + 1] = NOBODY
    served = survey.served + int(np.count_nonzero(solution.offer >= 0))
    return Verdict(sieves, core.keys, solution, served, bound + max(regret, 0.0))


def _sieve(
    survey: _Survey, level: int, money: int | None, places: int | None, caution: float
) -> Sieve:
    sample = survey.sample.nudged(level)
    share = sample.users / survey.rest
    budget = sample.budget if money is None else money * share
    seats = sample.users if places is None else places * share

    @cache
    def priced(budget: float, seats: float) -> tuple[Choice, tuple[float, float]]:
        within = int(np.clip(budget, 0, sample.budget)), int(np.clip(seats, 0, sample.users))
        choice, plan = relax(replace(sample, budget=within[0], places=within[1]))
        price = PROHIBITIVE if budget < 0 else plan.price
        return choice, (price, PROHIBITIVE if seats < 0 else plan.place_price)

    choice, _ = priced(budget, seats)
    # The second terms allow for users too rare to be in the sample.
    money_error = float(np.linalg.norm(sample.cost(choice))) + 3 * survey.dearest
    seats_error = np.count_nonzero(choice) ** 0.5 + 3
    sides = (-caution, 0, caution)
    budgets = [budget + side * money_error * (money is not None) for side in sides]
    counts = [seats + side * seats_error * (places is not None) for side in sides]
    prices = {priced(*limits)[1] for limits in product(budgets, counts)}
    if caution > CAUTIONS[0]:  # The box around them settles fewer users, and is surer.
        prices = set(product(*((min(axis), max(axis)) for axis in zip(*prices, strict=True))))
    return tuple(prices)


def _sift(block: Block, sieves: Sequence[Sieve], first: int = 0) -> tuple[Choice, Indices]:
    """The settled users' choices, 0 for the others, and who those are."""
    choice, rest = np.zeros(len(block.keys), np.intp), np.arange(len(block.keys))
    for level, sieve in enumerate(sieves, first):
        problem, votes = block.nudged(level), []
        for price, place_price in sieve:
            offer, net = problem.best(price)
            votes.append(offer * (net > place_price))
        unsettled = np.flatnonzero(np.not_equal(votes, votes[0]).any(0))
        votes[0][unsettled] = 0
        choice[rest] = votes[0]
        block, rest = block[unsettled], rest[unsettled]
    return choice, rest


def _survey(block: Block, sieves: Sequence[Sieve], share: float) -> _Survey:
    choice, rest = _sift(block, sieves)
    served = np.flatnonzero(choice)
    taken = served, choice[served] - 1
    sampled = rest[block.draw(2 * len(sieves))[rest] < share]
    return _Survey(
        float(block.gains[taken].sum()),
        int(block.costs[taken].sum()),
        len(served),
        int(block.costs.max(initial=0)),
        len(rest),
        block if len(sampled) == len(choice) else block[sampled],
    )


def _added(parts: Sequence[_Survey]) -> _Survey:
    return _Survey(
        math.fsum(part.gain for part in parts),
        sum(part.cost for part in parts),
        sum(part.served for part in parts),
        max(part.dearest for part in parts),
        sum(part.rest for part in parts),
        Block.joined([part.sample for part in parts]),
    )


def _regret(block: Block, sieves: Sequence[Sieve], final: Solution) -> float:
    """What the settled users would gain, at the final prices, by choosing again."""
    (choice, rest), problem = _sift(block, sieves), Knapsack.of(block.gains, block.costs)
    best = (problem.best(final.price)[1] - final.place_price).clip(0)
    held = problem.gain(choice) - final.price * problem.cost(choice)
    loss = best - held + final.place_price * (choice > 0)
    loss[rest] = 0
    return float(loss.sum())
