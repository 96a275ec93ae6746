"""A log as the teachers learn from it."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from torch import Tensor

from idum.arrays import Floats, Indices, Integers, Matrix
from idum_training.data.rows import importance_sample
from idum_training.models.context import FitContext
from idum_training.models.link import Link

OUTLIER = 3.0
"""An error is drawn in to this many times the size that a twentieth of the buyers' errors reach."""


@dataclass(frozen=True)
class Evidence:
    """Every field but `link` has a row for each row of the log, or of a sample of a large one."""

    link: Link
    row: Indices
    """Its index in the whole log."""
    x: Matrix
    columns: Tensor
    """`x` as a network reads it, on the CPU."""
    arm: Integers
    y: Floats
    """With outliers drawn in (winsorised), so that no one order decides who seems to respond."""
    excess: Floats
    """What that took from `y`. It still counts towards the average effect."""
    fold: Integers
    propensity: Floats
    """[rows, 1 + arms]"""
    expected: Floats
    """The outcome expected before the arm is drawn, m(x), by models that never saw the row."""
    weight: Floats
    """Undoes sampling, and the gap between the logged chance and `propensity`."""
    relevance: Floats

    @classmethod
    def of(cls, context: FitContext) -> Self:
        log = context.log
        nuisance = context.nuisance
        relevance = np.ones(len(log.y)) if log.relevance is None else log.relevance
        sizes = nuisance.outcome_residual * np.abs(nuisance.treatment_residual).sum(1)
        rows, inclusion = importance_sample(sizes * nuisance.correction * relevance, context.seed)
        x = log.x[rows]
        link = context.spec.link
        expected = (log.y - nuisance.outcome_residual)[rows]
        excess = _excess(log.y[rows], expected, link)
        return cls(
            link=link,
            row=rows,
            x=x,
            columns=context.inputs.of(x),
            arm=log.arm[rows],
            y=log.y[rows] - excess,
            excess=excess,
            fold=context.fold[rows],
            propensity=nuisance.propensity[rows],
            expected=expected,
            weight=nuisance.correction[rows] / inclusion,
            relevance=relevance[rows],
        )

    def take(self, rows: Indices) -> Self:
        return replace(self, **{f.name: getattr(self, f.name)[rows] for f in fields(self)[1:]})

    def without(self, fold: int) -> Self:
        return self.take(np.flatnonzero(self.fold != fold))

    @property
    def treatment_residual(self) -> Floats:
        """[rows, arms]: t - e(x), with no column for control."""
        return (np.eye(self.propensity.shape[1])[self.arm] - self.propensity)[:, 1:]

    @property
    def precision(self) -> Floats:
        """[rows]: each row's weight in a loss on the outcome. Noisier outcomes count for less."""
        return self.weight * self.relevance / self.link.variance(self.expected)

    def with_best_mix(self, *others: Floats) -> Self:
        """With `expected` moved towards each of these held-out predictions as far as that helps."""
        expected = self.expected
        for other in others:
            gap = other - expected
            weighted = gap * self.precision
            share = weighted @ (self.y - expected) / (weighted @ gap + 1e-30)
            expected = expected + share.clip(0, 1) * gap
        return replace(self, expected=expected)


def _excess(y: Floats, expected: Floats, link: Link) -> Floats:
    """[rows]: how far each outcome lies beyond the limit for outliers."""
    if link.kind == "binary":
        return np.zeros(len(y))
    spread = link.variance(expected) ** 0.5
    errors = y - expected
    limit = OUTLIER * np.quantile(np.abs(errors / spread)[y != 0], 0.95) * spread
    return errors - errors.clip(-limit, limit)
