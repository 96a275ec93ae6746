"""What offers might gain, as a few equally likely scenarios for each user.

This is posterior sampling (Thompson, 1933) with a fixed set of samples in place of random ones. A
user gets the offer that is best in one of their scenarios, so the chance of an offer is the share
of scenarios in which it is best. That share is exact, and either 0 or not tiny.
"""

from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from idum.arrays import Flags, Floats, Indices

SCENARIOS = 32
"""About so many, and more where there are over four offers."""
FEWEST_LEVELS = 8


@dataclass(slots=True)
class Belief:
    """What is believed of some users' gains."""

    mean: Floats
    """[users, offers], like the next."""
    doubt: Floats
    """The standard deviation that the scenarios are given."""
    errors: Floats
    """[scenarios, offers]: in units of `doubt`, the same for every user."""

    def __getitem__(self, users: Indices | Flags | slice) -> Belief:
        return Belief(self.mean[users], self.doubt[users], self.errors)

    def gains(self) -> Floats:
        """[users, scenarios, offers]"""
        return self.mean[:, None] + self.doubt[:, None] * self.errors


@lru_cache(maxsize=64)
def standard_errors(shared: tuple[float, ...]) -> Floats:
    """[scenarios, offers]: each offer in turn has its error at evenly spaced normal quantiles.

    The others have what that error leads one to expect of theirs: their `shared` part of it.
    """
    offers = len(shared)
    levels = max(FEWEST_LEVELS, round(SCENARIOS / offers))
    quantiles = [NormalDist().inv_cdf((level + 0.5) / levels) for level in range(levels)]
    loadings = np.where(np.eye(offers, dtype=bool), 1.0, shared)
    return np.kron(np.array(quantiles)[:, None], loadings)
