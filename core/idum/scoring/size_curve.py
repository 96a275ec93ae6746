"""Read any size off the curve through the sizes that a model was fitted to.

The curve is Steffen's (A simple method for monotonic interpolation in one dimension, 1990). It is
smooth, starts at 0 for control, and between two sizes never leaves the range of their values.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from idum.arrays import Flags, Floats, Indices
from idum.bundle.arms import amount_of
from idum.bundle.manifest import Manifest


@dataclass(frozen=True)
class SizeCurve:
    """Each method turns [users, fitted] into [users, wanted]. A fitted size keeps its own value."""

    knots: Floats
    """[1 + fitted]: 0, then the fitted amounts, rising."""
    below: Indices
    """[wanted]: the knot at which each wanted size's stretch of the curve starts."""
    along: Floats
    """[wanted]: how far along that stretch it lies, from 0 to 1; or more, past the last knot."""

    @classmethod
    def of(cls, fitted: Sequence[float], wanted: Sequence[float]) -> Self:
        knots = np.array([0.0, *fitted])
        below = np.minimum(knots.searchsorted(wanted), len(fitted)) - 1
        return cls(knots, below, (wanted - knots[below]) / (knots[below + 1] - knots[below]))

    @classmethod
    def for_arms(cls, manifest: Manifest, arms: Sequence[str]) -> Self:
        """From the model's own arms to these."""
        fitted, wanted = (
            [amount_of(manifest, name) for name in names] for names in (manifest.arms, arms)
        )
        return cls.of(fitted, wanted)

    def effects(self, fitted: Floats) -> Floats:
        """A rare size may lie past the last knot. The curve runs straight on for one stretch."""
        heights = _from_zero(fitted)
        widths = np.diff(self.knots)
        slopes = _slopes(np.diff(heights) / widths, widths)
        start = self.below
        t = np.minimum(self.along, 1)
        past = np.minimum(self.along - t, 1)
        rise = t * t * (3 - 2 * t)
        bend = t * (1 - t) ** 2 * slopes[:, start] + (past - t * t * (1 - t)) * slopes[:, start + 1]
        return (1 - rise) * heights[:, start] + rise * heights[:, start + 1] + widths[start] * bend

    def between(self, fitted: Floats) -> Floats:
        """On straight lines between the fitted sizes, and level beyond them."""
        t = np.minimum(self.along, 1)
        return (1 - t) * fitted[:, np.maximum(self.below - 1, 0)] + t * fitted[:, self.below]

    def errors(self, fitted: Floats) -> Floats:
        """They grow from 0 at control, and go on growing past the last knot."""
        growth = np.where(self.below == 0, self.along, np.maximum(self.along, 1))
        return self.between(fitted) * np.minimum(growth, 2)

    def on_both_sides(self, fitted: Flags) -> Flags:
        """What holds of the sizes on either side holds of one between them."""
        return fitted[:, self.below] & (
            fitted[:, np.maximum(self.below - 1, 0)] | (self.along >= 1)
        )


def _from_zero(fitted: Floats) -> Floats:
    return np.concatenate([np.zeros((len(fitted), 1)), fitted], 1)


def _slopes(chords: Floats, widths: Floats) -> Floats:
    """[users, knots], from each stretch's mean slope. A parabola's, unless that would overshoot."""
    if len(widths) == 1:
        return np.repeat(chords, 2, 1)
    before = chords[:, :-1]
    after = chords[:, 1:]
    share = widths[:-1] / (widths[:-1] + widths[1:])
    inner = before + share * (after - before)
    parabola = np.column_stack(
        [2 * chords[:, 0] - inner[:, 0], inner, 2 * chords[:, -1] - inner[:, -1]]
    )
    for chord in (chords[:, [0, *range(len(widths))]], chords[:, [*range(len(widths)), -1]]):
        parabola = parabola.clip(np.minimum(2 * chord, 0), np.maximum(2 * chord, 0))
    return parabola
