"""The five worlds: what is on offer each week, to whom, and what would truly happen."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import polars as pl

from benchmarks.season.laws import Customers, Laws
from idum.allocation import solve
from idum.arrays import Floats, Integers

WORLDS = {
    "steady": "Steady",
    "cold": "No first log",
    "moves": "The response moves",
    "dies": "The effect dies",
    "new": "A new offer",
}
COUPONS = {"c5": 5, "c10": 10, "c20": 20}
NEW_OFFER = {"shipping": 8}
CONTROL = "none"
VALUE = 100
"""Money earned for each purchase."""
BUDGET_PER_USER = 0.75
CHANGE_WEEK = 4


@dataclass(frozen=True)
class Size:
    weeks: int = 10
    users: int = 30_000
    first_log: int = 10_000


@dataclass(frozen=True, eq=False)
class Mailing:
    """All that a policy is told of a week."""

    users: pl.DataFrame
    offers: dict[str, int]
    """Each one's cost. An *arm* is 0 for none, and 1 for the first of these."""
    budget: int

    @property
    def arms(self) -> list[str]:
        return [CONTROL, *self.offers]

    @property
    def costs(self) -> Integers:
        return np.array([0, *self.offers.values()])

    def allocate(self, uplift: Floats, budget: int) -> Integers:
        """The arms that would earn most if `uplift`, which is [users, offers], were true."""
        return solve(VALUE * uplift - self.costs[1:], self.costs[1:], budget).offer + 1


@dataclass(frozen=True)
class Week:
    mailing: Mailing
    chances: Floats
    """[users, arms]: the true chance of a purchase."""
    luck: Floats
    """A user buys if this is under their chance, so all policies meet the same luck."""

    def bought(self, arm: Integers) -> Integers:
        return (self.luck < self._chance(arm)).astype(int)

    def profit(self, arm: Integers) -> float:
        """Expected, over giving nothing."""
        extra = self._chance(arm) - self.chances[:, 0]
        return float(VALUE * extra.sum() - self.mailing.costs[arm].sum())

    @cached_property
    def best_arms(self) -> Integers:
        uplift = self.chances[:, 1:] - self.chances[:, :1]
        return self.mailing.allocate(uplift, self.mailing.budget)

    def _chance(self, arm: Integers) -> Floats:
        return self.chances[np.arange(len(arm)), arm]


class Season:
    """One draw of a world. Week 0 is the first log's."""

    def __init__(self, world: str, seed: int, size: Size) -> None:
        self.world = world
        self.size = size
        self.seed = [seed, list(WORLDS).index(world)]
        rng = np.random.default_rng(self.seed)
        self.customers = Customers(2 * max(size.users, size.first_log), rng)
        self.laws = Laws(self.customers.draw(size.users, rng), rng)
        self.week = cache(self._week)

    def _week(self, number: int) -> Week:
        rng = np.random.default_rng([*self.seed, 1 + number])
        count = self.size.users if number else self.size.first_log
        users = self.customers.draw(count, rng)
        laws = self.laws
        change = self.world if number >= CHANGE_WEEK else None
        response = (laws.later_response if change == "moves" else laws.response)(users)
        uplift = [laws.uplift(users, response, cost) for cost in COUPONS.values()]
        offers = COUPONS
        if change == "new":
            offers = COUPONS | NEW_OFFER
            appeal = (response + laws.new_appeal(users)) / np.sqrt(2)
            uplift.append(laws.uplift(users, appeal, *NEW_OFFER.values()) * laws.new_strength)
        effects = np.column_stack([np.zeros(count), *uplift]) * (change != "dies")
        chances = (laws.baseline(users)[:, None] + effects).clip(0, 1)
        mailing = Mailing(users.frame(), offers, round(BUDGET_PER_USER * count))
        return Week(mailing, chances, rng.random(count))
