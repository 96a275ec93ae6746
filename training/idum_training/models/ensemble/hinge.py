"""A link for the effect itself, for the usual case that an offer moves some users and few others.

Such an effect is nearly flat at 0, and then rises. A sum of terms draws that badly, and the many
users on the flat part dilute what the others show of each term. So the sum goes through a smooth
hinge, as a generalised linear model's does through its link.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from idum.arrays import Floats

LEAK = 0.05
"""The slope of the flat part. Above 0, so that users who are put off can still be told apart."""
WIDTH = 0.2
"""Of the bend, as a share of the effect's root mean square."""


@dataclass(frozen=True)
class Hinge:
    """A leaky softplus. Call it with a sum of terms [rows] to get the effect [rows]."""

    width: float
    """Negative where the offer mostly lowers the outcome: the hinge then opens downwards."""

    @classmethod
    def for_effects(cls, effects: Floats) -> Self:
        """`effects` [rows] are a plain regression's."""
        return cls(float(np.copysign(WIDTH * np.sqrt(np.mean(effects**2)) + 1e-30, effects.sum())))

    def __call__(self, total: Floats) -> Floats:
        return LEAK * total + (1 - LEAK) * self.width * np.logaddexp(0, total / self.width)

    def slope(self, total: Floats) -> Floats:
        return LEAK + (1 - LEAK) * expit(total / self.width)
