"""All that the estimator needs of any number of users: a few weighted sums, which add up."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from idum.arrays import Floats, Integers

NO_OFFER = -1
ALL, PREDICTED = -2, -1
"""The sets of offers are each offer by its index, then these two."""
LEAST_CHANCE = 1e-9


class Totals(NamedTuple):
    """Sums over some users. `y` is a user's outcome, or 0 for none, and `b` their baseline."""

    users: float
    reported: float
    buyers: float
    y: float
    yy: float
    yyy: float
    b: float
    bb: float
    yb: float
    uplift: float
    """As predicted, for the `predicted` of these users who have a prediction."""
    predicted: float
    charged: float
    """What their offers have really cost, in money."""

    @classmethod
    def of(cls, parts: Iterable[Floats]) -> Self:
        """The sum of these arrays, each [totals]."""
        return cls(*sum(parts, np.zeros(len(cls._fields))).tolist())

    @property
    def predicted_gain(self) -> float | None:
        """A deleted user's prediction is erased, so the others' mean stands for it."""
        return self.uplift * self.users / self.predicted if self.predicted else None


@dataclass(frozen=True)
class Sums:
    """The last axis of each array is that of `Totals`.

    A user who got nothing is a control for a set of offers with the weight w = P(one of those
    offers) / P(being a control). So weighted, the controls stand for the offers' recipients. A
    held-out user who was sure to get an offer stands for nine of them, if a tenth are held out;
    a user who had no chance of an offer stands for none, and adds no noise.
    """

    unoffered: Floats
    """[totals]"""
    recipients: Floats
    """[sets, totals]"""
    controls: Floats
    """[3, sets, totals]: weighted by w, by its square and by its cube."""

    @classmethod
    def of(
        cls,
        totals: Floats,
        offer: Integers,
        chances: Floats,
        control_chance: Floats,
        predicted: list[bool],
    ) -> Self:
        """Each row is a user, or several who are alike in the other three arrays.

        `offer` [rows] is the index of the offer that they got, or `NO_OFFER`, and `chances` is
        [rows, offers]. `control_chance` [rows] is 0 for a row that cannot serve as a control.
        `predicted` [offers] marks the offers that the model expects an effect of.
        """
        offers = len(predicted)
        sets = np.column_stack([np.eye(offers), np.ones(offers), predicted])
        got = offer != NO_OFFER
        serves = ~got & (control_chance > LEAST_CHANCE)
        weights = chances[serves] @ sets / control_chance[serves, None]
        return cls(
            totals[~got].sum(0),
            sets[offer[got]].T @ totals[got],
            np.array([weights, weights * weights, weights * weights * weights]).mT @ totals[serves],
        )

    def __add__(self, other: Sums) -> Sums:
        return Sums(
            self.unoffered + other.unoffered,
            self.recipients + other.recipients,
            self.controls + other.controls,
        )
