"""A multiple-choice knapsack with a limit on the number of users served."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from idum.arrays import Floats, Indices, Integers
from idum.errors import IdumError

Choice = NDArray[np.intp]
"""For each user, the row of the offer that they get. Row 0 is no offer."""


@dataclass(frozen=True)
class Knapsack:
    """Give each user at most one offer, for the most gain within `budget` and `slots`."""

    gains: Floats
    """[1 + offers, users]. Row 0 is no offer, and 0; an offer that may not be made is -inf."""
    costs: Integers
    """The same shape, in whole units of money."""
    budget: int
    slots: int
    """The most users who may get an offer: `top_k`."""

    @classmethod
    def of(
        cls, gains: Floats, costs: Integers, budget: int | None = None, top_k: int | None = None
    ) -> Self:
        """`gains` is [users, offers], and `costs` broadcasts to it."""
        users, offers = gains.shape
        padded_gains = np.zeros((1 + offers, users))
        padded_costs = np.zeros((1 + offers, users), np.int64)
        padded_gains[1:] = gains.T
        padded_costs[1:] = np.broadcast_to(costs, gains.shape).T
        padded_gains[1:] = np.where(padded_gains[1:] > 0, padded_gains[1:], -np.inf)
        most = total_cost(int(padded_costs.max(initial=0)), users)
        return cls(
            padded_gains,
            padded_costs,
            most if budget is None else min(budget, most),
            users if top_k is None else min(top_k, users),
        )

    def among(self, users: Indices, budget: int, slots: int) -> Knapsack:
        return Knapsack(self.gains.take(users, 1), self.costs.take(users, 1), budget, slots)

    def best(self, price: float) -> tuple[Choice, Floats]:
        """Each user's best offer when money has this price, and its gain net of that cost."""
        choice = np.zeros(self.users, np.intp)
        best = np.zeros(self.users)
        for offer in range(1, len(self.gains)):
            net = self.gains[offer] - price * self.costs[offer]
            np.maximum(choice, (net > best) * offer, out=choice)
            np.maximum(best, net, out=best)
        return choice, best

    @property
    def users(self) -> int:
        return self.gains.shape[1]

    def gain(self, choice: Choice) -> Floats:
        return self.gains.take(self._cells(choice))

    def cost(self, choice: Choice) -> Integers:
        return self.costs.take(self._cells(choice))

    def _cells(self, choice: Choice) -> Choice:
        return choice * self.users + self._columns

    @cached_property
    def _columns(self) -> Indices:
        return np.arange(self.users)


def total_cost(cost: int, users: int) -> int:
    """The cost for so many users. It is refused if it would overflow 64 bits."""
    if cost * users >= 2**63:
        raise IdumError("The costs of all users add up to over 9e12. Use a larger unit of money.")
    return cost * users
