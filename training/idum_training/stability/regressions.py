"""Weighted regressions of noisy effects, within and across environments."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from idum.arrays import Floats, Integers, Matrix

KNOTS = np.array([[-9], [-0.7], [0.7]])


@dataclass(frozen=True)
class ArmSample:
    """The rows of one arm and of control.

    `z` is their input columns [rows, columns], and `group` their environments. `effects` and
    `weight` are the R-learner's target and weight.
    """

    z: Matrix
    group: Integers
    effects: Floats
    weight: Floats

    @cached_property
    def membership(self) -> Floats:
        """[environments, rows]: 1 where the row is in the environment."""
        return (self.group == np.arange(self.group.max() + 1)[:, None]).astype(np.float64)

    @cached_property
    def _averaging(self) -> Floats:
        return (self.membership * self.weight).T / self.total(self.weight)

    def total(self, values: Floats) -> Floats:
        """Sums within each environment."""
        return self.membership @ values

    def centred(self, values: Floats | Matrix) -> Floats:
        """The values less their environment's weighted mean. The rows are the last axis."""
        return values - values @ self._averaging @ self.membership

    def slopes(self, x: Floats | Matrix, y: Floats) -> tuple[Floats, Floats]:
        """The weighted slope of y on x in each environment, and its robust variance."""
        x, y = self.centred(x), self.centred(y)
        size = self.total(self.weight * x * x) + 1e-9
        slopes = self.total(self.weight * x * y) / size
        scores = (self.weight * x * (y - slopes[self.group] * x)) ** 2
        # A rare flag can show no spread by luck, so the plain variance is a floor.
        plain = self.total((self.weight * x) ** 2) * (self.weight * y * y).sum() / self.weight.sum()
        return slopes, (np.maximum(self.total(scores), plain / 2) + 1e-9) / size**2


def additive_fit(sample: ArmSample, columns: Iterable[int], effects: Floats) -> dict[int, Floats]:
    """Each column's part in an additive spline fit. Those that add nothing are left out."""
    parts: dict[int, Floats] = {}
    rest = sample.centred(effects)
    noise = ((sample.weight * rest) ** 2).sum() / sample.weight.sum()
    for j in [*columns] * 2:
        rest += parts.pop(j, 0)
        spline = sample.centred(np.maximum(sample.z[:, j], KNOTS))
        weighted = spline * sample.weight
        fitted = np.linalg.lstsq(weighted @ spline.T, weighted @ rest)[0] @ spline
        # Shrunk as by James and Stein: noise alone would give a signal of about 3.
        if (signal := sample.weight @ fitted**2 / noise) > 6:
            parts[j] = fitted * (1 - 6 / signal)
            rest -= parts[j]
    return parts


def heterogeneity(
    estimates: Floats, variances: Floats, alpha: float, least: float | Floats
) -> Floats:
    """The standard deviation of the true values between environments (axis 0).

    It is 0 unless Cochran's Q is significant at `alpha`, and the deviation is above `least`.
    """
    precision = 1 / variances
    freedom = len(estimates) - 1
    q = (precision * (estimates - pooled(estimates, variances)) ** 2).sum(0)
    # DerSimonian and Laird's estimate.
    scale = precision.sum(0) - (precision**2).sum(0) / precision.sum(0)
    spread = np.sqrt((q - freedom).clip(0) / scale.clip(1e-30))
    return np.where((chdtrc(freedom, q) < alpha) & (spread > least), spread, 0)


def pooled(estimates: Floats, variances: Floats) -> Floats:
    """The inverse-variance weighted mean over environments (axis 0)."""
    return (estimates / variances).sum(0) / (1 / variances).sum(0)
