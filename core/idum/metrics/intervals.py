"""Figures that carry their own sampling error. Subtracting two gives a paired comparison."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypedDict

import numpy as np

from idum.arrays import Floats, Integers

NORMAL_95 = 1.959964
JACKKNIFE_GROUPS = 20
STUDENT_95 = 2.093024
"""For the 19 degrees of freedom of those groups."""


class Interval(TypedDict):
    """An estimate and its 95% interval."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Mean:
    """The mean of one value for each row. Rows of one `unit`, or cluster, count as one."""

    values: Floats
    unit: Integers | None = None
    widening: float = 1.0
    least_error: float = 0.0
    """A standard error known by other means. The interval is never narrower than it implies."""

    def __sub__(self, other: Self) -> Mean:
        return Mean(self.values - other.values, self.unit, self.widening)

    def standard_error(self) -> float:
        return math.sqrt(self._errors @ self._errors)

    @cached_property
    def _errors(self) -> Floats:
        """Each independent unit's part in the error of the mean."""
        errors = (self.values - self.values.mean()) / len(self.values)
        if self.unit is None:
            return errors * math.sqrt(len(errors) / max(len(errors) - 1, 1))
        errors = np.bincount(self.unit, errors).astype(np.float64)[np.bincount(self.unit) > 0]
        # Both groups' means were fitted to these units.
        return errors * math.sqrt(len(errors) / max(len(errors) - 2, 1))

    def interval(self, z: float = NORMAL_95) -> Interval | None:
        """Hall's (1992) interval, which corrects for skew: on spend, a normal one is lopsided.

        `z` is the normal quantile of the upper end. Few or uneven clusters make it Student's.
        """
        if len(self.values) < 2 or len(self._errors) < 2:
            return None
        mean = float(self.values.mean())
        spread = self.standard_error()
        parts = self._errors / (spread or 1)
        skew = float((parts * parts) @ parts)
        reach = z * self.least_error
        if self.unit is not None and spread:
            # Satterthwaite's degrees of freedom: normal errors give about one for each unit.
            freedom = min(len(parts) - 2, 3 / float((parts**2) @ parts**2))
            z = _student(z, max(freedom, 2))
        low, high = (mean - spread * self.widening * _unskewed(end, skew) for end in (z, -z))
        return {"estimate": mean, "low": min(low, mean - reach), "high": max(high, mean + reach)}


def _student(z: float, freedom: float) -> float:
    """Student's quantile for the normal quantile `z`, by Wallace's (1959) approximation."""
    scaled = z * (8 * freedom + 3) / (8 * freedom + 1)
    return math.sqrt(freedom * math.expm1(scaled**2 / freedom))


def _unskewed(z: float, skew: float) -> float:
    """The t statistic that Hall's cubic transformation takes to the normal quantile `z`."""
    if abs(skew) < 1e-6:
        return z
    return 3 / skew * (math.cbrt(1 + skew * (z - skew / 6)) - 1)


@dataclass(frozen=True)
class Jackknifed:
    """A figure on all rows, then on all but each group of users in turn. NaN is not estimable."""

    values: Floats

    def __sub__(self, other: Self) -> Jackknifed:
        return Jackknifed(self.values - other.values)

    def interval(self) -> Interval | None:
        if not np.isfinite(self.values).all():
            return None
        whole = float(self.values[0])
        rest = self.values[1:]
        reach = STUDENT_95 * math.sqrt((len(rest) - 1) * rest.var())
        return {"estimate": whole, "low": whole - reach, "high": whole + reach}


Figure = Mean | Jackknifed
