"""A Bayesian linear regression that learns from the log how sparse its coefficients are.

Coefficients come in groups, such as the terms of one curve, and groups in families, such as all
the curves. A group's prior is a normal whose variance is one of `VARIANCES`, and each family has
its own odds over those, found by empirical Bayes. So one fit suits a few large effects, or many
small ones.

Each sweep takes the evidence for a coefficient with its own prior divided out (the cavity of
expectation propagation), and gives it the normal prior that shrinks it as the mixture would.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

VARIANCES = torch.tensor([1e-3, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64, 128, 512]).double() ** 2
"""In squared standard errors of a term with unit variance."""
PRIOR_COUNTS = torch.tensor([56, 28, 28, 28, 22, 17, 11, 6, 3, 2, 1, 1]).double() / 100
"""Imagined groups of each variance in every family."""
SWEEPS = 10
DAMPING = 0.7
FLAT = 1e-7
"""The prior precision of a free coefficient, over the information."""


@dataclass(frozen=True)
class Prior:
    """Which coefficients share what."""

    group: Tensor
    """[terms]"""
    family: Tensor
    """[groups]. The coefficients of family 0 are free: they are not shrunk."""
    passed_over: Tensor
    """[families]: groups that were searched and left out. They count as groups of no effect, or
    the search would pass for evidence."""
    information: Tensor
    """[terms]: the precision that the term's coefficient would have alone, at unit variance."""


@dataclass(frozen=True)
class Likelihood:
    """The sums of a weighted least squares problem, in units of the noise."""

    gram: Tensor
    """X'WX, [terms, terms]"""
    target: Tensor
    """X'Wy, [terms]"""
    squares: float
    """y'Wy"""
    rows: int
    rough_squares: float
    """The weighted squared errors by which the weights were scaled. The noise is estimated again
    from how the fit's own errors compare."""


def posterior(likelihood: Likelihood, prior: Prior) -> tuple[Tensor, Tensor]:
    """The coefficients' mean [terms], and a root R of their covariance RR' [terms, terms]."""
    variances = VARIANCES / prior.information[:, None]
    free = prior.family[prior.group] == 0
    counts = PRIOR_COUNTS.repeat(len(prior.passed_over), 1)
    counts[:, 0] += prior.passed_over
    odds = counts
    precision = torch.where(free, FLAT, 0.25) * prior.information
    noise = 1.0
    for sweep in range(SWEEPS + 1):
        root = _covariance_root(likelihood.gram / noise + precision.diag())
        mean = root @ (root.T @ likelihood.target) / noise
        if sweep == SWEEPS:
            break
        variance = root.square().sum(1)
        cavity = (1 / variance - precision).clamp(min=1e-9 * prior.information)[:, None]
        shrunk = variances / (1 + variances * cavity)
        evidence = shrunk * (mean / variance)[:, None] ** 2 - torch.log1p(variances * cavity)
        by_group = evidence.new_zeros(len(prior.family), len(VARIANCES))
        by_group.index_add_(0, prior.group, evidence / 2)
        for _ in range(5):
            shares = (by_group + odds[prior.family].log()).softmax(1)
            odds = counts.index_add(0, prior.family, shares)
        errors = likelihood.squares - mean @ (2 * likelihood.target - likelihood.gram @ mean)
        freedom = (1 - (1 - precision * variance).sum() / likelihood.rows).clamp(min=0.05)
        noise = max(float(errors / freedom / (likelihood.rough_squares + 1e-30)), 1e-3)
        matched = 1 / (shares[prior.group] * shrunk).sum(1) - cavity[:, 0]
        moved = precision ** (1 - DAMPING) * matched.clamp(min=1 / variances[:, -1]) ** DAMPING
        precision = torch.where(free, precision, moved)
    return mean, root


def _covariance_root(precision: Tensor) -> Tensor:
    # The sums were made in single precision, so a term that others repeat can come out negative.
    factor = torch.linalg.cholesky(precision + 1e-5 * precision.diagonal().diag())
    identity = torch.eye(len(factor), dtype=factor.dtype)
    return torch.linalg.solve_triangular(factor.T, identity, upper=True)
