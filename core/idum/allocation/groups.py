"""What one arm's own held-out rows measured, as a manifest's validation figures record it."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from idum.arrays import Floats
from idum.metrics.intervals import NORMAL_95, Interval
from idum.metrics.results import ArmFigures

MOST_SHARED = 0.9
"""Of a group's variance, the most that is taken to be luck common to all groups."""


@dataclass(frozen=True)
class Groups:
    """An arm's held-out rows in groups, by rising predicted uplift. Each array is [groups]."""

    predicted: Floats
    observed: Floats
    weight: Floats
    """Each group's share of the evidence."""
    own_variance: Floats
    shared_variance: float
    """Luck that moves every group alike, as where whole stores were randomised."""
    widening: float
    """Of errors in comparing groups, where the models that ranked them saw each other's rows."""

    @classmethod
    def of(cls, figures: ArmFigures, widening: float) -> Self:
        """If no group had both recipients and controls, the arm's rows are one group."""
        groups = [group for group in figures["calibration"] if group["observed"]]
        groups.sort(key=lambda group: group["predicted"])
        average = figures["average_effect"]
        if len(groups) < 2:
            observed_average = average["estimate"] if average else 0.0
            predicted = figures["mean_predicted"] or 0.0
            return cls.single(predicted, observed_average, standard_error(average))
        observed = [interval for group in groups if (interval := group["observed"])]
        size = np.array([1 / (1 / group["treated"] + 1 / group["control"]) for group in groups])
        weight = size / size.sum()
        variance = np.array([standard_error(interval) ** 2 for interval in observed])
        # A group that happened to have no buyers would look sure of its effect.
        floored = np.maximum(variance, (weight**2 @ variance) / weight)
        shared = (standard_error(average) ** 2 - weight**2 @ variance) / (1 - weight @ weight)
        shared = float(np.clip(shared, 0, MOST_SHARED * floored.min()))
        return cls(
            np.array([group["predicted"] for group in groups]),
            np.array([interval["estimate"] for interval in observed]),
            weight,
            floored - shared,
            shared,
            widening,
        )

    @classmethod
    def single(cls, predicted: float, observed: float, error: float) -> Self:
        return cls(
            np.array([predicted]), np.array([observed]), np.ones(1), np.zeros(1), error**2, 1
        )

    def slope(self) -> tuple[float, float]:
        """Of the observed effect against the predicted, and its standard error."""
        centred = self.predicted - self.weight @ self.predicted
        spread = self.weight @ centred**2
        if spread < 1e-18:
            return 0.0, math.inf
        leverage = self.weight * centred / spread
        return float(leverage @ self.observed), self.error_of(leverage)

    def error_of(self, counts: Floats) -> float:
        """The standard error of `counts @ observed`."""
        total = float(counts.sum())
        uneven = counts - total * self.weight
        variance = counts**2 @ self.own_variance + total**2 * self.shared_variance
        return math.sqrt(variance + (self.widening**2 - 1) * (uneven**2 @ self.own_variance))


def average_of(figures: ArmFigures) -> tuple[float, Interval | None]:
    """The mean predicted and observed effect, where the log measures it best."""
    if overlap := figures.get("overlap_effect"):
        return overlap["predicted"], overlap["observed"]
    return figures["mean_predicted"] or 0.0, figures["average_effect"]


def control_share(figures: ArmFigures) -> float:
    """The share of the variance of the arm's figures that comes of control's rows."""
    treated = sum(group["treated"] for group in figures["calibration"])
    control = sum(group["control"] for group in figures["calibration"])
    return min(treated / (treated + control or 1), MOST_SHARED)


def standard_error(interval: Interval | None) -> float:
    return (interval["high"] - interval["low"]) / (2 * NORMAL_95) if interval else 0.0
