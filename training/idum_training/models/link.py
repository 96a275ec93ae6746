"""How a network's raw output becomes an expected outcome, and the loss that fits it."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor

from idum.arrays import Floats

TWEEDIE_POWER = 1.5
TOWARDS_MEAN = 0.05
"""Predictions are drawn in by this share before they set a weight, so that none is extreme."""


@dataclass(frozen=True)
class Link:
    """`binary` is a logit. `spend`, an amount that is never negative and often 0, is a log with a
    Tweedie loss: a point mass at 0 and a long tail. `real` is any other amount, standardised.
    A raw output of 0 is the mean outcome in each.
    """

    kind: Literal["binary", "spend", "real"]
    mean: float
    spread: float

    @classmethod
    def of(cls, y: Floats) -> Self:
        """The link that suits these outcomes."""
        mean, spread = float(y.mean()), float(y.std())
        if np.isin(y, (0, 1)).all():
            return cls("binary", mean, spread)
        return cls("spend" if y.min() == 0 and (y == 0).mean() >= 0.2 else "real", mean, spread)

    def expected(self, raw: Tensor) -> Tensor:
        """The expected outcome for a raw output: the inverse link."""
        if self.kind == "binary":
            return torch.sigmoid(raw + self._offset)
        if self.kind == "spend":
            return self.mean * raw.clamp(-12, 8).exp()
        return self.mean + self.spread * raw

    def loss(self, raw: Tensor, y: Tensor) -> Tensor:
        """The negative log-likelihood of each row, up to a constant.

        It is scaled so that its gradient at the mean outcome has a spread of 1.
        """
        if self.kind == "binary":
            logit = raw + self._offset
            return (torch.nn.functional.softplus(logit) - y * logit) / self.spread
        if self.kind == "spend":
            low = 1 - TWEEDIE_POWER
            high = 2 - TWEEDIE_POWER
            raw = raw.clamp(-12, 8)
            return (
                self.mean * (high * raw).exp() / high - y * (low * raw).exp() / low
            ) / self.spread
        return (raw - (y - self.mean) / self.spread) ** 2 / 2

    def inverse(self, raw: Floats) -> Floats:
        """`expected`, for arrays."""
        return self.expected(torch.tensor(raw)).numpy()

    def raw(self, expected: Floats) -> Floats:
        """The raw output that gives these expected outcomes, or very nearly at a bound."""
        near = self._drawn_in(expected, 1e-3)
        if self.kind == "binary":
            return np.log(near / (1 - near)) - self._offset
        return (
            np.log(near / self.mean) if self.kind == "spend" else (near - self.mean) / self.spread
        )

    def linearised(self, expected: Floats) -> tuple[Floats, Floats, Floats]:
        """A point close to these expected outcomes: its raw output, outcome, and slope in raw."""
        near = self._drawn_in(expected, TOWARDS_MEAN)
        slopes = {"binary": near * (1 - near), "spend": near, "real": 0 * near + self.spread}
        return self.raw(near), near, slopes[self.kind]

    def variance(self, expected: Floats) -> Floats:
        """The outcome's variance where this is expected, over that where the mean is."""
        near = self._drawn_in(expected, 2 * TOWARDS_MEAN)
        if self.kind == "binary":
            return near * (1 - near) / (self.mean * (1 - self.mean))
        return (near / self.mean) ** TWEEDIE_POWER if self.kind == "spend" else np.ones(len(near))

    def _drawn_in(self, expected: Floats, share: float) -> Floats:
        return share * self.mean + (1 - share) * self.bounded(torch.tensor(expected)).numpy()

    def bounded(self, outcome: Tensor) -> Tensor:
        """The outcome, clipped to the values that it can take."""
        if self.kind == "real":
            return outcome
        return outcome.clamp(0, 1) if self.kind == "binary" else outcome.clamp(min=0)

    @property
    def _offset(self) -> float:
        return math.log(self.mean / (1 - self.mean))
