"""What a model's held-out rows support of its predictions, for each arm.

Whoever is picked for a high prediction is partly picked for its error, so predictions run high
just where money is spent. Each arm's held-out effect is therefore fitted as a line in its
predicted uplift, and the line's level and slope are shrunk by how little of them is known
(empirical Bayes). The arms share their evidence where it agrees. Only the manifest is read, once
for each model.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from idum.allocation.groups import Groups, average_of, control_share, standard_error
from idum.allocation.pooling import FLAT, Estimates, Kinship, pooled_levels, pooled_slopes
from idum.allocation.shown import shown_arms
from idum.arrays import Floats
from idum.bundle.arms import arm_named
from idum.bundle.manifest import Manifest
from idum.metrics.assessment import CROSS_FITTED_WIDENING
from idum.metrics.results import ArmFigures
from idum.scoring.size_curve import SizeCurve
from idum.tables import find_column

RANKING_ODDS, UNSHOWN_RANKING_ODDS = 1.0, 0.5
"""The prior odds that a ranking is more than noise: with the verdict `target`, and not."""
LEAST_SLOPE = 0.02
"""Above 0, so that the model's order still decides between users, and not a tie-break."""
BORROWING = 2.0
"""A size's totals go by its line, not its own groups, where their error is this many times its."""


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
    extrapolates: bool = False
    """The level was measured on users whom an earlier policy picked, and not on all."""
    borrowed: bool = False
    """It is a size with few rows or none, so its one group comes from the other sizes."""

    @classmethod
    def unshown(cls, figures: ArmFigures, widening: float, odds: float) -> Self:
        """From the arm's own figures, and credited with no gain."""
        groups = Groups.of(figures, widening)
        centre, average = average_of(figures)
        harm = average["estimate"] if average and average["high"] < 0 else 0.0
        slope = pooled_slopes(_slopes([groups], np.zeros(1)), odds, Kinship.unrelated(1))
        error = standard_error(average)
        return cls(False, harm < 0, centre, harm, error, 0.0, slope.error.item(), groups)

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
    """For these arms, which are looked up by name. They may be sizes that the log did not try."""
    model = _Model(manifest)
    known = _calibrated(model)
    return [
        known.get(find_column(arm, known) or arm) or _untried(model, arm_named(manifest, arm))
        for arm in arms
    ]


@dataclass(frozen=True, eq=False)
class _Model:
    """A key for the caches. It keeps the manifest alive, so no other can take its `id`."""

    manifest: Manifest

    def __hash__(self) -> int:
        return id(self.manifest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Model) and other.manifest is self.manifest


@lru_cache(maxsize=32)
def _calibrated(model: _Model) -> dict[str, ArmCalibration]:
    summary = model.manifest.validation
    amounts = model.manifest.amounts
    widening = CROSS_FITTED_WIDENING if summary["out_of_fold"] else 1.0
    odds = RANKING_ODDS if summary["verdict"] == "target" else UNSHOWN_RANKING_ODDS
    arms = {
        name: ArmCalibration.unshown(figures, widening, odds)
        for name, figures in summary["arms"].items()
    }
    names = shown_arms(summary, amounts)
    shown = {name: figures for name, figures in summary["arms"].items() if name in names}
    return arms | (_pooled(arms, shown, odds, amounts) if shown else {})


def _pooled(
    arms: Mapping[str, ArmCalibration],
    shown: Mapping[str, ArmFigures],
    odds: float,
    amounts: Mapping[str, float] | None,
) -> dict[str, ArmCalibration]:
    """The lines of the arms that have shown an effect."""
    own = [arms[name] for name in shown]
    from_control = np.array([control_share(figures) for figures in shown.values()])
    averages = [average_of(figures)[1] for figures in shown.values()]
    measured = Estimates.measured(
        np.array([average["estimate"] if average else 0.0 for average in averages]),
        np.array([max(arm.level_error, 1e-9) for arm in own]),
        from_control,
    )
    kinship = Kinship.unrelated(len(shown))
    if amounts:
        kinship = Kinship.of_sizes(np.array([amounts[name] for name in shown]))
    levels = pooled_levels(measured, np.array([arm.centre for arm in own]), kinship)
    slopes = pooled_slopes(_slopes([arm.groups for arm in own], from_control), odds, kinship)
    pooled = {}
    for index, (name, figures) in enumerate(shown.items()):
        level = levels.mean.item(index)
        error = levels.error.item(index)
        arm = replace(
            arms[name],
            shown=True,
            level=level if level <= 0 else level**3 / (level**2 + error**2),
            level_error=error,
            # No user is said to stand out more than the model says.
            slope=min(max(slopes.mean.item(index), LEAST_SLOPE), 1.0),
            slope_error=slopes.error.item(index),
            extrapolates=bool(figures.get("overlap_effect")),
        )
        if amounts and arms[name].level_error > BORROWING * error:
            arm = replace(arm, groups=Groups.single(arm.centre, level, error), borrowed=True)
        pooled[name] = arm
    return pooled


def _slopes(arms: Iterable[Groups], from_control: Floats) -> Estimates:
    slopes, errors = np.array([groups.slope() for groups in arms]).T
    return Estimates.measured(slopes, errors.clip(1e-9, FLAT**2), from_control)


@lru_cache(maxsize=256)
def _untried(model: _Model, name: str) -> ArmCalibration:
    """A size between others takes a line between theirs."""
    manifest = model.manifest
    fitted = calibrations(manifest, manifest.arms)
    curve = SizeCurve.for_arms(manifest, [name])

    def across(figure: str) -> NDArray[Any]:
        return np.array([[getattr(arm, figure) for arm in fitted]])

    shown = curve.on_both_sides(across("shown")).item()
    harms = curve.on_both_sides(across("harms_on_average")).item()
    centre = curve.effects(across("centre")).item()
    level = curve.effects(across("level")).item()
    error = curve.errors(across("level_error")).item()
    return ArmCalibration(
        shown=shown,
        harms_on_average=harms,
        centre=centre,
        level=level if shown else min(level, 0.0),
        level_error=error,
        slope=curve.between(across("slope")).item() * shown,
        slope_error=curve.between(across("slope_error")).item(),
        groups=Groups.single(centre, level, error),
        extrapolates=shown and not curve.on_both_sides(~across("extrapolates")).item(),
        borrowed=True,
    )
