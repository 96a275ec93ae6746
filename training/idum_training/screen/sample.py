"""Weighted regressions of noisy effects, within and across environments."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from idum_training.log import Floats, Integers


@dataclass(frozen=True)
class Sample:
    """The rows that bear on one arm."""

    z: Floats
    group: Integers
    effects: Floats
    weight: Floats

    def total(self, values: Floats) -> Floats:
        """Sums within each environment."""
        return np.bincount(self.group, values).astype(np.float64)

    def centred(self, values: Floats) -> Floats:
        return values - (self.total(self.weight * values) / self.total(self.weight))[self.group]

    def slopes(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Of y on x in each environment, and their robust variances."""
        x, y = self.centred(x), self.centred(y)
        size = self.total(self.weight * x * x) + 1e-9
        slopes = self.total(self.weight * x * y) / size
        scores = (self.weight * x * (y - slopes[self.group] * x)) ** 2
        # A rare flag can show no spread by luck, so the plain variance is a floor.
        plain = self.total((self.weight * x) ** 2) * (self.weight * y * y).sum() / self.weight.sum()
        return slopes, (np.maximum(self.total(scores), plain / 2) + 1e-9) / size**2


def additive(sample: Sample, z: Floats, effects: Floats) -> Floats:
    """[rows, columns]: each column's part in an additive spline fit; 0 for those that add
    nothing.
    """
    parts = np.zeros(z.shape)
    splines = [
        np.column_stack([sample.centred(np.maximum(column, knot)) for knot in (-9, -0.7, 0.7)])
        for column in z.T
    ]
    rest = sample.centred(effects)
    noise = ((sample.weight * rest) ** 2).sum() / sample.weight.sum()
    for _ in range(2):
        for j, spline in enumerate(splines):
            rest += parts[:, j]
            weighted = spline.T * sample.weight
            fitted = spline @ np.linalg.lstsq(weighted @ spline, weighted @ rest)[0]
            # Shrunk as by James and Stein: noise alone would give a signal of about 3.
            signal = sample.weight @ fitted**2 / noise
            parts[:, j] = fitted * max(0.0, 1 - 6 / max(signal, 1e-9))
            rest -= parts[:, j]
    return parts


def moves(estimates: Floats, variances: Floats, alarm: float, least: float | Floats) -> Floats:
    """The spread between environments (axis 0) where it is both certain and large; else 0."""
    precision, freedom = 1 / variances, len(estimates) - 1
    q = (precision * (estimates - pooled(estimates, variances)) ** 2).sum(0)
    # DerSimonian and Laird's estimate.
    scale = precision.sum(0) - (precision**2).sum(0) / precision.sum(0)
    spread = np.sqrt((q - freedom).clip(0) / scale.clip(1e-30))
    return np.where((chdtrc(freedom, q) < alarm) & (spread > least), spread, 0)


def pooled(estimates: Floats, variances: Floats) -> Floats:
    return (estimates / variances).sum(0) / (1 / variances).sum(0)
