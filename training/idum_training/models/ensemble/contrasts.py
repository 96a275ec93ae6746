"""Directions in which the arms' effects may vary together, so that arms share what they learn.

A user's uplift under each arm is a sum over contrasts: the contrast's value for that arm, times
one function of the user. The first contrast says how strong each arm is. Its function, who
responds to an offer at all, is learnt from every arm's rows. The later ones say how users differ
in which arm suits them, and are used only as far as the log shows it.
"""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from idum.arrays import Floats
from idum_training.data.arms import Arms

SATURATION = 0.7
"""An effect is expected to grow as the amount to this power, until the log says otherwise."""
SPREADS = np.array([0, 0.5, 1, 2, 4, 8, 32])
"""How far a curve of average effects may be from that shape, in standard errors."""
OWN_SPREADS = np.array([0, 2, 4, 8, 32])
"""The same, for each arm on its own."""
SMOOTHNESS = 0.6
"""The length scale of a departure from that shape, as a share of the largest amount."""
MOST_TURNED = 5
"""Among more arms, `turned_to_differences` would find a direction in noise."""


@dataclass(frozen=True)
class Doses:
    """What is expected of the arms before any outcome is seen."""

    shape: Floats
    """[arms]: their relative strength."""
    position: Floats | None
    """[arms]: from 0 to 1, if they are sizes of one offer."""

    @classmethod
    def of(cls, arms: Arms) -> Self:
        """Labels that differ only in one number, as c5 and c10 do, are taken as a hint of size."""
        amounts = arms.amounts or _numbers_in(arms.names)
        if amounts is None or len(amounts) < 2 or min(amounts) <= 0:
            return cls(np.ones(len(arms.names)), None)
        position = np.array(amounts) / max(amounts)
        shape = position**SATURATION
        return cls(shape / shape.mean(), position)

    def size(self, contrast: int) -> float:
        """How many terms it gets, as a share of the first contrast's."""
        return 0.6 / contrast ** (1 if self.position is None else 2) if contrast else 1.0

    def doubt(self, contrast: int) -> float:
        """Imagined groups of no effect in each of its families. A wiggly curve needs more proof."""
        return float((contrast - 1) * (1 if self.position is None else 5 * contrast))

    def contrasts(self, information: Floats, score: Floats) -> Floats:
        """[arms, arms], a contrast in each column. They are orthogonal under `information`.

        `information` [arms, arms] and `score` [arms] are those of one constant effect for each arm.
        """
        arms = len(score)
        information = information + (1e-6 * information.trace() + 1e-30) * np.eye(arms)
        strength = self._strength(information, score)
        position = strength.argsort().argsort() / arms if self.position is None else self.position
        polynomials = (
            self.shape * np.polynomial.legendre.legvander(2 * position - 1, arms - 1).T[1:]
        )
        kept: list[Floats] = []
        for candidate in (strength, *polynomials, *np.eye(arms)):
            rest = candidate
            for other in kept:
                rest = rest - other * (other @ information @ rest) / (other @ information @ other)
            if rest @ information @ rest > 1e-8 * (candidate @ information @ candidate):
                kept.append(rest / np.sqrt(np.mean(rest**2)))
        return np.column_stack(kept[:arms])

    def _strength(self, information: Floats, score: Floats) -> Floats:
        """[arms]: the average effects, shrunk to the expected shape. With none, that shape."""
        noise = np.linalg.inv(information)
        measured = noise @ score
        level_variance = 1 / (self.shape @ information @ self.shape)
        unit = np.median(noise.diagonal())
        smooth = np.zeros_like(noise)
        if self.position is not None:
            gaps = (self.position[:, None] - self.position) / SMOOTHNESS
            smooth = np.outer(self.shape, self.shape) * np.exp(-(gaps**2) / 2)
        common = 1e4 * level_variance * np.outer(self.shape, self.shape)
        priors = [
            common + unit * (curved**2 * smooth + own**2 * np.eye(len(score)))
            for curved in SPREADS
            for own in OWN_SPREADS
        ]
        covariances = np.array(priors) + noise
        pulls = np.linalg.solve(covariances, measured)
        evidence = -(pulls @ measured + np.linalg.slogdet(covariances)[1]) / 2
        if self.position is not None:  # Sizes lie on a curve, unless the log plainly denies it.
            evidence -= 4 * np.tile(OWN_SPREADS > 0, len(SPREADS))
        odds = np.exp(evidence - evidence.max())
        effects = np.einsum("p,pab,pb->a", odds / odds.sum(), np.array(priors), pulls)
        return np.copysign(1, self.shape @ score) * effects + 2 * level_variance**0.5 * self.shape


def turned_to_differences(
    contrasts: Floats, regressors: Floats, columns: Floats, weight: Floats, errors: Floats
) -> Floats:
    """The contrasts, with the later ones turned so that users differ most in the second.

    Unrelated arms have no order to go by. If one suits other users than the rest, that would be
    spread over several contrasts, and too faint in each. `regressors` is [rows, arms], `columns`
    [rows, columns], and `errors` [rows] are what the first contrast leaves.
    """
    later = regressors @ contrasts[:, 1:]
    information = (later.T * weight) @ later
    information += (1e-9 * information.trace() + 1e-30) * np.eye(len(information))
    whitening = np.linalg.inv(np.linalg.cholesky(information)).T
    later = later @ whitening
    leverage = weight * (later**2).sum(1) + 1e-30
    columns = columns - np.average(columns, 0, leverage)
    columns /= np.sqrt(np.average(columns**2, 0, leverage) + 1e-9)
    scores = (later.T * weight * errors) @ columns
    beyond_chance = (1 - len(scores) / ((scores**2).sum(0) + 1e-30)).clip(0)
    axes = np.linalg.eigh(scores * beyond_chance @ scores.T)[1][:, ::-1]
    turned = contrasts[:, 1:] @ whitening @ axes
    return np.column_stack([contrasts[:, 0], turned / np.sqrt(np.mean(turned**2, 0))])


def _numbers_in(labels: tuple[str, ...]) -> tuple[float, ...] | None:
    """Each label's one number, if the labels are otherwise the same."""
    parts = [re.fullmatch(r"(\D*)(\d{1,9}(?:\.\d+)?)(\D*)", label) for label in labels]
    found = [part for part in parts if part]
    if len(found) < len(labels) or len({part.group(1, 3) for part in found}) > 1:
        return None
    return tuple(float(part[2]) for part in found)
