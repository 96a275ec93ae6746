"""What a model's held-out rows support of its predictions, for each arm.

Whoever is picked for a high prediction is partly picked for its error, so predictions run high
just where money is spent. Each arm's held-out effect is therefore fitted as a line in its
predicted uplift, and the line's level and slope are shrunk by how little of them is known
(empirical Bayes). Only the manifest's validation figures are read, once for each model.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import Self

import numpy as np

from idum.arrays import Floats
from idum.bundle.manifest import Manifest
from idum.metrics.assessment import CROSS_FITTED_WIDENING
from idum.metrics.intervals import NORMAL_95, Interval
from idum.metrics.results import ArmFigures, Summary
from idum.tables import find_column

RANKING_ODDS, UNSHOWN_RANKING_ODDS = 1.0, 0.5
"""The prior odds that an arm's ranking is more than noise: with the verdict `target`, and not."""
SLOPE_SPREAD = 0.5
"""How far from 1 the slope of a real ranking is expected to lie."""
LEAST_SLOPE = 0.02
"""Above 0, so that the model's order still decides between users, and not a tie-break."""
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
            return cls(
                np.array([figures["mean_predicted"] or 0.0]),
                np.array([average["estimate"] if average else 0.0]),
                np.ones(1),
                np.zeros(1),
                _error(average) ** 2,
                widening,
            )
        observed = [interval for group in groups if (interval := group["observed"])]
        size = np.array([1 / (1 / group["treated"] + 1 / group["control"]) for group in groups])
        weight = size / size.sum()
        variance = np.array([_error(interval) ** 2 for interval in observed])
        # A group that happened to have no buyers would look sure of its effect.
        floored = np.maximum(variance, (weight**2 @ variance) / weight)
        shared = (_error(average) ** 2 - weight**2 @ variance) / (1 - weight @ weight)
        shared = float(np.clip(shared, 0, MOST_SHARED * floored.min()))
        return cls(
            np.array([group["predicted"] for group in groups]),
            np.array([interval["estimate"] for interval in observed]),
            weight,
            floored - shared,
            shared,
            widening,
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


@dataclass(frozen=True)
class ArmCalibration:
    """The arm's shrunk uplift is `level + slope * (predicted - centre)`."""

    shown: bool
    """Held-out rows show that it helps, on average or those ranked first. If not, it is flat."""
    harms_on_average: bool
    centre: float
    level: float
    level_error: float
    slope: float
    slope_error: float
    groups: Groups
    extrapolates: bool
    """The level was measured on users whom an earlier policy picked, and not on all."""

    @classmethod
    def of(cls, figures: ArmFigures, shown: bool, odds: float, widening: float) -> Self:
        groups = Groups.of(figures, widening)
        centre, average = _level(figures)
        estimate = average["estimate"] if average else 0.0
        error = _error(average)
        slope, slope_error = _shrunk_slope(*groups.slope(), odds)
        harms = average is not None and average["high"] < 0
        level = estimate if estimate <= 0 else estimate**3 / (estimate**2 + error**2)
        if not shown:
            level = level if harms else 0.0
            slope = 0.0
        extrapolates = shown and bool(figures.get("overlap_effect"))
        return cls(shown, harms, centre, level, error, slope, slope_error, groups, extrapolates)

    def shrunk(self, predicted: Floats) -> Floats:
        line = self.slope * predicted + (self.level - self.slope * self.centre)
        if not self.extrapolates:
            return line
        # Those who were passed over must not be drawn up to the level of those who were picked.
        return np.minimum(line, predicted + (self.level - self.centre))

    def error(self, predicted: Floats) -> Floats:
        """Of the shrunk uplift. It never rises faster than that does, so the order stands."""
        tilt = min(self.slope_error, self.slope) * (predicted - self.centre)
        return np.sqrt(self.level_error**2 + tilt**2)


def calibrations(manifest: Manifest, arms: Iterable[str]) -> list[ArmCalibration]:
    """For these arms, which are looked up by name."""
    known = _calibrated(_Validation(manifest.validation))
    return [known[find_column(arm, known) or arm] for arm in arms]


@dataclass(frozen=True, eq=False)
class _Validation:
    """A key for the cache. It keeps the figures alive, so no others can take their `id`."""

    figures: Summary

    def __hash__(self) -> int:
        return id(self.figures)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Validation) and other.figures is self.figures


@lru_cache(maxsize=32)
def _calibrated(key: _Validation) -> dict[str, ArmCalibration]:
    verdict = key.figures["verdict"]
    arms = key.figures["arms"]
    widening = CROSS_FITTED_WIDENING if key.figures["out_of_fold"] else 1.0
    # The arms share one chance of a false finding, or more arms would mean more useless ones paid.
    bar = NormalDist().inv_cdf(1 - 0.025 / len(arms)) / NORMAL_95
    strength = {name: _strength(figures, bar) for name, figures in arms.items()}
    shown = {name for name in arms if strength[name] > 1}
    if verdict == "no_effect":
        shown = set()
    elif not shown:  # The arms showed a gain only together. The surest stands for them.
        shown = {max(strength, key=strength.__getitem__)}
    odds = RANKING_ODDS if verdict == "target" else UNSHOWN_RANKING_ODDS
    return {
        name: ArmCalibration.of(figures, name in shown, odds, widening)
        for name, figures in arms.items()
    }


def _level(figures: ArmFigures) -> tuple[float, Interval | None]:
    """The mean predicted and observed effect, where the log measures it best."""
    if overlap := figures.get("overlap_effect"):
        return overlap["predicted"], overlap["observed"]
    return figures["mean_predicted"] or 0.0, figures["average_effect"]


def _strength(figures: ArmFigures, bar: float) -> float:
    """Above 1 where an arm's effect is shown. The best of ten depths has a higher bar to clear."""

    def over_reach(interval: Interval | None) -> float:
        if interval is None or interval["estimate"] <= 0:
            return 0.0
        return interval["estimate"] / max(interval["estimate"] - interval["low"], 1e-300)

    best_depth = max(map(over_reach, figures["curve"])) / CROSS_FITTED_WIDENING
    return max(over_reach(_level(figures)[1]) / bar, best_depth)


def _shrunk_slope(measured: float, error: float, odds: float) -> tuple[float, float]:
    """The posterior's mean and spread. The prior has a spike at 0, and a normal slab around 1.

    The mean is kept to 1 at most: no user is said to stand out more than the model says.
    """
    precision = 1 / max(error, 1e-9) ** 2
    trust = precision / (precision + SLOPE_SPREAD**-2)
    mean = 1 + trust * (measured - 1)
    variance = (1 - trust) * SLOPE_SPREAD**2
    widened = 1 + precision * SLOPE_SPREAD**2
    evidence = (precision * (measured**2 - (measured - 1) ** 2 / widened) - math.log(widened)) / 2
    real = (1 + math.tanh((evidence + math.log(odds)) / 2)) / 2
    spread = math.sqrt(real * variance + real * (1 - real) * mean**2)
    return min(max(real * mean, LEAST_SLOPE), 1.0), spread


def _error(interval: Interval | None) -> float:
    return (interval["high"] - interval["low"]) / (2 * NORMAL_95) if interval else 0.0
