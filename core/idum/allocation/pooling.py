"""Let a model's arms share their held-out evidence, as far as their figures agree.

Each arm's own level and slope are noisy, and with many arms that noise would decide between them.
So each function weighs a few normal priors, from "the arms are alike" to "each is its own", by how
well they explain the measured figures (Bayesian model averaging). A lone arm is left to its own.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from idum.arrays import Floats

SLOPE_SPREAD = 0.5
"""How far from 1 the slope of a real ranking is expected to lie."""
OWN_SLOPE_SHARES = {0.0: 0.65, 0.2: 0.25, 1.0: 0.1}
"""The part of a slope's variance that is the arm's own, with the prior share of each."""
ONE_RANKING_FAILS = 0.25
"""The prior odds that one arm's ranking is noise where the others' are real."""
LEVEL_SPREADS = {0.0: 0.5, 0.05: 0.2, 0.15: 0.2, 0.5: 0.1}
"""Of an arm's own miss, as a share of the usual effect, with the prior share of each."""
ROUGH_SIZES = 0.01
"""Small, but enough for numbers that are only codes: a log that tells them apart outweighs it."""
FLAT = 100.0
"""A spread of so many times a figure's size says nothing about it."""
JITTER = 1e-11
"""Keeps a covariance invertible where figures were measured without error."""


@dataclass(frozen=True)
class Estimates:
    """One figure of each arm, [arms], and the covariance of their errors, [arms, arms]."""

    mean: Floats
    covariance: Floats

    @classmethod
    def measured(cls, mean: Floats, error: Floats, from_control: Floats) -> Self:
        """`from_control` is the share of each variance that comes of the control that all share."""
        common = error * np.sqrt(from_control)
        return cls(mean, np.outer(common, common) + np.diag(error**2 - common**2))

    @property
    def error(self) -> Floats:
        return np.sqrt(self.covariance.diagonal().clip(0))


@dataclass(frozen=True)
class Kinship:
    """How the arms' own departures from what they have in common go together."""

    smooth: Floats
    """[arms, arms]: their correlation, if they change smoothly with the amount."""
    rough: float
    """The prior chance that they do not, and are independent."""

    @classmethod
    def unrelated(cls, arms: int) -> Self:
        return cls(np.eye(arms), 1.0)

    @classmethod
    def of_sizes(cls, amounts: Floats) -> Self:
        """A squared exponential kernel, whose length is half the largest amount."""
        gaps = 2 * (amounts[:, None] - amounts) / amounts.max()
        return cls(np.exp(-(gaps**2) / 2), ROUGH_SIZES)

    @property
    def correlations(self) -> list[tuple[float, Floats]]:
        """Each with its prior chance."""
        return [(1 - self.rough, self.smooth), (self.rough, np.eye(len(self.smooth)))]


def pooled_levels(measured: Estimates, predicted: Floats, kinship: Kinship) -> Estimates:
    """The arms' average effects are taken as a line in the `predicted` ones, each with a miss."""
    usual = math.sqrt(np.mean(predicted**2)) + measured.error.min()
    intercept = FLAT * (usual + np.abs(measured.mean - predicted).min())
    line = intercept**2 + SLOPE_SPREAD**2 * np.outer(predicted, predicted)
    priors = [
        (share * chance, Estimates(predicted, line + (spread * usual) ** 2 * correlation))
        for spread, share in LEVEL_SPREADS.items()
        for chance, correlation in kinship.correlations
    ]
    return _posterior(measured, priors)


def pooled_slopes(measured: Estimates, odds: float, kinship: Kinship) -> Estimates:
    """The ranking is noise, with slopes of 0; or, at these `odds`, real, with slopes around 1."""
    arms = len(measured.mean)
    variance = SLOPE_SPREAD**2
    real = [
        (share * chance, Estimates(np.ones(arms), variance * (1 - own + own * correlation)))
        for own, share in OWN_SLOPE_SHARES.items()
        for chance, correlation in kinship.correlations
    ]
    if arms > 1:
        chance = ONE_RANKING_FAILS * kinship.rough / arms
        real += [(chance, Estimates(ok, variance * np.outer(ok, ok))) for ok in 1 - np.eye(arms)]
    noise = Estimates(np.zeros(arms), np.zeros((arms, arms)))
    return _posterior(measured, [(sum(chance for chance, _ in real) / odds, noise), *real])


def _posterior(measured: Estimates, priors: Sequence[tuple[float, Estimates]]) -> Estimates:
    """The mean and covariance under a mixture of normal priors, each with its weight."""
    evidence = []
    shifts = []
    for weight, prior in priors:
        if not weight:
            continue
        total = prior.covariance + measured.covariance
        total += JITTER * np.diag(total.diagonal())
        precision = np.linalg.inv(total)
        miss = prior.mean - measured.mean
        deviance = miss @ precision @ miss + np.linalg.slogdet(total)[1]
        evidence.append(math.log(weight) - deviance / 2)
        pull = measured.covariance @ precision
        shifts.append(Estimates(pull @ miss, pull @ prior.covariance))
    weights = np.exp(np.array(evidence) - max(evidence))
    weights /= weights.sum()
    shift = weights @ np.array([each.mean for each in shifts])
    spreads = [each.covariance + np.outer(each.mean - shift, each.mean - shift) for each in shifts]
    return Estimates(measured.mean + shift, np.tensordot(weights, spreads, 1))
