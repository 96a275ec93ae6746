"""What a plan brings in all: the effect that held-out rows like its recipients really showed.

Each recipient counts for the observed effect of the held-out group with the nearest predicted
uplift, moved along the arm's shrunk slope by how far their own prediction is from the group's.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from idum.allocation.calibration import ArmCalibration
from idum.arrays import Floats
from idum.bundle.manifest import Manifest
from idum.metrics.intervals import NORMAL_95, Interval

ARM_CORRELATION = 0.5
"""Of two arms' errors, which share the control's rows. A size that borrows shares all."""


@dataclass(frozen=True)
class Recipients:
    """Those who get one arm. Blocks of users add up."""

    users: Floats
    """[groups]: how many are nearest to each of the arm's held-out groups."""
    predicted: float
    """The sum of their raw predicted uplift."""

    @classmethod
    def of(cls, arm: ArmCalibration, predicted: Floats, stands_for: Floats | None = None) -> Self:
        """Each row is one user, or `stands_for` so many."""
        centres = arm.groups.predicted
        group = ((centres[1:] + centres[:-1]) / 2).searchsorted(predicted)
        users = np.bincount(group, stands_for, len(centres)).astype(np.float64)
        return cls(users, float(predicted.sum() if stands_for is None else predicted @ stands_for))

    def __add__(self, other: Recipients) -> Recipients:
        return Recipients(self.users + other.users, self.predicted + other.predicted)


def held_out_total(arms: Sequence[ArmCalibration], recipients: Sequence[Recipients]) -> Interval:
    """The outcomes gained in all. It holds for users like those in the model's log."""
    total = 0.0
    errors = []
    for arm, some in zip(arms, recipients, strict=True):
        groups = arm.groups
        beyond = some.predicted - float(some.users @ groups.predicted)
        total += float(some.users @ groups.observed) + arm.slope * beyond
        errors.append(math.hypot(groups.error_of(some.users), beyond * arm.slope_error))
    apart = math.hypot(*errors) ** 2
    together = sum(errors) ** 2
    correlation = 1.0 if any(arm.borrowed for arm in arms) else ARM_CORRELATION
    reach = NORMAL_95 * math.sqrt(apart + correlation * (together - apart))
    return {"estimate": total, "low": total - reach, "high": total + reach}


def profit_of(incremental: Interval, value: float, spend: float) -> Interval:
    """value * incremental - spend, at each end of the interval."""
    return {
        "estimate": value * incremental["estimate"] - spend,
        "low": value * incremental["low"] - spend,
        "high": value * incremental["high"] - spend,
    }


def gain_name(manifest: Manifest) -> str:
    """What a positive uplift counts, to begin a line."""
    return f"{'Fewer' if manifest.lower_is_better else 'Extra'} {manifest.outcome}"
