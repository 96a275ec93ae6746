"""A multiple-choice knapsack with a limit on the number of users served."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Choice = NDArray[np.intp]
"""For each user, the row of the offer that they get. Row 0 is no offer."""


@dataclass(frozen=True)
class Knapsack:
    gains: NDArray[np.float64]
    """[1 + offers, users]. Row 0 is no offer, and 0; an offer that may not be made is -inf."""
    costs: NDArray[np.int64]
    """The same shape, in whole units of money."""
    budget: int
    places: int

    @property
    def users(self) -> int:
        return self.gains.shape[1]

    def gain(self, choice: Choice) -> NDArray[np.float64]:
        return np.take_along_axis(self.gains, choice[None], 0)[0]

    def cost(self, choice: Choice) -> NDArray[np.int64]:
        return np.take_along_axis(self.costs, choice[None], 0)[0]
