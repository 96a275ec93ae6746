"""How a network's raw output becomes an expected outcome, and the loss that fits it."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor

from idum.arrays import Floats

TWEEDIE_POWER = 1.5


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

    def scoring(self, raw: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """The log-likelihood's slope in `raw`, and its expected curvature, up to one constant."""
        expected = self.expected(raw)
        if self.kind == "binary":
            return y - expected, (expected * (1 - expected)).clamp(min=self.spread**2 / 20)
        if self.kind == "spend":
            curvature = (expected / self.mean) ** (2 - TWEEDIE_POWER)
            return curvature * (y / expected - 1), curvature
        return (y - expected) / self.spread, torch.ones_like(raw)

    def bounded(self, outcome: Tensor) -> Tensor:
        """The outcome, clipped to the values that it can take."""
        if self.kind == "real":
            return outcome
        return outcome.clamp(0, 1) if self.kind == "binary" else outcome.clamp(min=0)

    @property
    def _offset(self) -> float:
        return math.log(self.mean / (1 - self.mean))
