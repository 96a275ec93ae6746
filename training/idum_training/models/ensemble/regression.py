"""The main teacher: one sparse Bayesian regression of the outcome under control and each effect.

    y = mu0(x) + s(x) * sum over contrasts b of C[arm, b] * g_b(x)

`s` grows with the user's baseline, as `scaling` explains. Rules are not scaled by it.
Fitting mu0 and the effect together lets the control rows show that a feature matters only under an
offer, which an R-learner cannot use. The propensity is among mu0's terms, or shrinkage would pass
confounding on to the effect (Hahn, Murray and Carvalho, 2020).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from idum.arrays import Floats, Indices
from idum_training.models.ensemble.baseline import QUANTILES, Baseline
from idum_training.models.ensemble.contrasts import MOST_TURNED, Doses, turned_to_differences
from idum_training.models.ensemble.evidence import Evidence
from idum_training.models.ensemble.hinge import Hinge
from idum_training.models.ensemble.least_squares import Block, fit_blocks, inverse_variances
from idum_training.models.ensemble.rules import Rule
from idum_training.models.ensemble.terms import Family, Layout, Terms, choose_terms
from idum_training.nuisance.r_loss import fit_constant_effects


@dataclass(frozen=True)
class Users:
    """Some users as the effect's terms read them."""

    columns: Tensor
    """[rows, columns + 1]: the last is the baseline's normal score."""
    scale: Tensor
    """[rows]: s(x)"""

    @classmethod
    def of(
        cls, columns: Tensor, predicted: Floats, baseline: Baseline, power: Floats | float
    ) -> Self:
        """`predicted` [rows] is a baseline's output for them, and `power` is that in s(x)."""
        rank = np.interp(predicted, baseline.quantiles, ndtri(QUANTILES))
        scale = baseline.link.variance(baseline.link.inverse(predicted)) ** power
        joined = torch.cat([columns, torch.tensor(rank).float()[:, None]], 1)
        return cls(joined, torch.tensor(scale).float())

    def take(self, rows: Indices) -> Users:
        return Users(self.columns[rows], self.scale[rows])

    def terms(self, terms: Terms, rows: Indices | slice = slice(None)) -> Tensor:
        """[terms, rows]"""
        values = terms(self.columns[rows])
        values[: len(values) - len(terms.rules)] *= self.scale[rows]
        return values


@dataclass(frozen=True)
class Regression:
    """One member's fit. Effects are in the outcome's units, and are a rise in it."""

    baseline: Baseline
    contrasts: Floats
    """[arms, contrasts]"""
    terms: Sequence[Terms]
    """Each contrast's."""
    coefficients: Sequence[Tensor]
    covariance_roots: Sequence[Tensor]
    """For each contrast, its rows of a root of the effects' joint posterior covariance."""
    hinge: Hinge | None
    """If there is one, the first contrast goes through it."""

    def sums(self, users: Users) -> Floats:
        """[rows, contrasts]: each one's sum of terms."""
        pairs = zip(self.terms, self.coefficients, strict=True)
        return torch.stack([each @ users.terms(terms) for terms, each in pairs], 1).double().numpy()

    def components(self, users: Users) -> Floats:
        """[rows, contrasts]. Uplift is this times `contrasts`, transposed."""
        sums = self.sums(users)
        if self.hinge is not None:
            sums[:, 0] = self.hinge(sums[:, 0])
        return sums

    def rules(self) -> Iterator[tuple[Rule, float]]:
        """Each rule of the effect, and its coefficient."""
        for terms, coefficients in zip(self.terms, self.coefficients, strict=True):
            last = coefficients[len(coefficients) - len(terms.rules) :]
            yield from zip(terms.rules, last.tolist(), strict=True)

    def variance(self, users: Users) -> Floats:
        """[rows, arms]: the posterior variance of uplift."""
        pairs = zip(self.terms, self.covariance_roots, strict=True)
        spread = torch.stack([users.terms(terms).T @ root for terms, root in pairs], 1)
        if self.hinge is not None:
            spread[:, 0] *= torch.tensor(self.hinge.slope(self.sums(users)[:, :1])).float()
        contrasts = torch.tensor(self.contrasts).float()
        return (contrasts @ (spread @ spread.mT) * contrasts).sum(2).double().numpy()


@dataclass(frozen=True)
class Start:
    """An earlier fit, from which one with a hinge takes its step. Each array is [rows]."""

    hinge: Hinge
    total: Floats
    """Its first contrast's sum of terms, about which the hinge is taken to be straight."""
    response: Floats
    """A first contrast that never saw the row. An arm's strength is its effect in proportion to
    this. By its average effect, an arm that went to the best users would pass for the strongest."""

    @classmethod
    def of(cls, earlier: Regression, users: Users, response: Floats) -> Self:
        total = earlier.sums(users)[:, 0]
        return cls(earlier.hinge or Hinge.for_effects(total), total, response)


def fit_regression(
    evidence: Evidence,
    users: Users,
    adjusters: Floats,
    baseline: Baseline,
    layout: Layout,
    doses: Doses,
    start: Start | None = None,
) -> Regression:
    """Fit it to one member's rows, by one step of Fisher scoring from constant effects, or from
    `start`.
    """
    link = evidence.link
    scale = users.scale.double().numpy()
    given = evidence.treatment_residual
    residual = evidence.y - evidence.expected
    regressors = given * scale[:, None]
    rough = fit_constant_effects(residual[:, None], regressors, evidence.precision)[0][:, 0]
    errors = residual - regressors @ rough
    weight = evidence.weight / link.variance(evidence.y - errors)
    unfaded = inverse_variances(weight, errors)
    weight = unfaded * evidence.relevance
    compared = regressors if start is None else given * start.response[:, None]
    weighted = compared.T * weight
    contrasts = doses.contrasts(weighted @ compared, weighted @ residual)

    # Near the start, a contrast is `offset` plus its gate times its sum of terms.
    gates = np.ones(given.shape)
    offset = np.zeros(len(scale))
    uplift = np.outer(scale, rough)
    beyond_first = errors
    if start is not None:
        gates[:, 0] = start.hinge.slope(start.total)
        bent = start.hinge(start.total)
        offset = bent - gates[:, 0] * start.total
        uplift = np.outer(bent, contrasts[:, 0])
        dose = given @ contrasts[:, 0]
        gated = regressors * gates[:, :1]
        left = residual[:, None] - np.column_stack([offset, bent]) * dose[:, None]
        errors, beyond_first = (left - gated @ fit_constant_effects(left, gated, weight)[0]).T
        if doses.position is None and 2 < len(contrasts) <= MOST_TURNED:
            columns = users.columns.numpy()
            contrasts = turned_to_differences(contrasts, regressors, columns, weight, beyond_first)

    layout = layout.with_baseline(baseline.importance)
    terms, blocks = [], []
    for index, regressor in enumerate((regressors @ contrasts * gates).T):
        information = weight * regressor**2
        chosen = choose_terms(
            users.columns,
            torch.tensor(weight * regressor * (beyond_first if index else errors)).float(),
            torch.tensor(information).float(),
            layout,
            size=doses.size(index),
        )
        if index:  # The first contrast has already taken the arms' levels, as far as they show.
            chosen = replace(
                chosen,
                groups=[(1, Family.LEVEL), *chosen.groups[1:]],
                passed_over=chosen.passed_over + doses.doubt(index),
            )
        terms.append(chosen)
        blocks.append(
            Block(chosen.groups, chosen.passed_over, information.sum(), 1 + min(index, 2))
        )

    under_control = evidence.expected - (evidence.propensity[:, 1:] * uplift).sum(1)
    raw, under_control, slope = link.linearised(under_control)
    groups = [*baseline.terms.groups, *[(1, Family.BASELINE)] * adjusters.shape[1]]
    weight = np.where(evidence.arm == 0, unfaded, weight)  # It is the effect that has moved.
    control = Block(groups, baseline.terms.passed_over, float(weight @ slope**2))
    coding = np.vstack([np.zeros(len(terms)), contrasts])

    def design(rows: Indices) -> Tensor:
        own = torch.cat(
            [baseline.terms(evidence.columns[rows]), torch.tensor(adjusters[rows].T).float()]
        )
        parts = [own.mul_(torch.tensor(slope[rows]).float())]
        if arm := evidence.arm[rows[0]]:
            factors = torch.tensor(coding[arm] * gates[rows]).float().T
            parts += [
                users.terms(each, rows).mul_(factor)
                for each, factor in zip(terms, factors, strict=True)
            ]
        return torch.cat(parts)

    mean, root = fit_blocks(
        [control, *blocks],
        design,
        evidence.y - under_control + slope * raw - offset * coding[evidence.arm, 0],
        weight,
        errors,
        [np.flatnonzero(evidence.arm == arm) for arm in range(len(coding))],
    )
    widths = [sum(size for size, _ in block.groups) for block in (control, *blocks)]
    coefficients = mean.split(widths)[1:]
    roots = root[widths[0] :, widths[0] :].split(widths[1:])
    hinge = None if start is None else start.hinge
    return Regression(baseline, contrasts, terms, coefficients, roots, hinge)
