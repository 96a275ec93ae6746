"""A sparse Bayesian regression on IDUM's basis: the teacher for effects that are smooth.

Each family of coefficients (plain columns, curves, products; in the baseline and in the effect)
has a prior that is a mixture of normals, learnt from the log. It is fitted by coordinate ascent on
a mean-field posterior, as in Mr.ASH (Kim, Wang, Carbonetto and Stephens), inside Fisher scoring.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from idum.arrays import Flags, Floats, Integers
from idum_training.models.idum.basis import Basis
from idum_training.models.layers import chunk_rows
from idum_training.models.learner import Batch, NetworkSpec
from idum_training.models.link import Link

SCALES = np.array([1e-3, 1.0, 2.0, 4.0, 8.0, 16.0, 64.0, 512.0])
"""The prior's standard deviations, in standard errors of a typical coefficient."""
PRIOR_COUNTS = np.array([1.0, 0.2, 0.2, 0.2, 0.2, 0.2, 0.1, 0.05])
SCORING_STEPS = 6
SWEEPS = 12
CHUNK_ROWS = 4_096
INFORMATION_ROWS = 400_000
"""Every row is in the score. The information needs only a sample of a larger log."""


@dataclass(frozen=True)
class Regression:
    """A fitted generalised linear model for each member."""

    basis: Basis
    link: Link
    coding: Tensor
    """[1 + arms, blocks]: how much each block of coefficients counts under each arm."""
    coefficients: Tensor
    """[members, blocks, 1 + columns]"""

    def __call__(self, x: Tensor) -> Tensor:
        """[rows, columns] to [members, rows, 1 + arms]."""
        return self.link.expected(
            _with_intercept(self.basis(x)) @ self.coefficients.mT @ self.coding.T
        )


def fit_regression(spec: NetworkSpec, data: Batch, basis: Basis) -> Regression:
    """Fit each member's coefficients on the rows outside its fold."""
    family = np.array(basis.family)
    coding = _coding(spec.arms).to(data["x"].device)
    blocks = coding.shape[1]
    width = 1 + len(family)
    families = (
        np.append(-1, family) + 1 + (family.max() + 2) * np.arange(blocks).clip(max=2)[:, None]
    ).ravel()
    free = np.arange(blocks * width) % width == 0
    coefficients = np.zeros((spec.members, blocks * width))
    for _ in range(SCORING_STEPS):
        # Every member expands the loss at the same point, so each fold's sums are made only once.
        point = coefficients.mean(0)
        grams, scores = _sums(spec, data, basis, coding, point)
        for member in range(spec.members):
            gram, score = grams.sum(0) - grams[member], scores.sum(0) - scores[member]
            coefficients[member] = _posterior_mean(
                gram, score + gram @ point, families, free, coefficients[member]
            )
    shaped = torch.tensor(coefficients, dtype=torch.float32).reshape(spec.members, blocks, width)
    return Regression(basis, spec.link, coding, shaped.to(coding.device))


def _coding(arms: int) -> Tensor:
    """[1 + arms, blocks]: centred contrasts, which say how much each block counts under an arm.

    There is a block for all rows, one for any offer and, with several arms, one for each arm.
    """
    each = torch.eye(arms)[:, 1:]
    offer = each.sum(1, keepdim=True)
    own = [each - offer / (arms - 1)] if arms > 2 else []
    return torch.cat([torch.ones(arms, 1), offer - 0.5, *own], 1)


def _with_intercept(x: Tensor) -> Tensor:
    return torch.nn.functional.pad(x, (1, 0), value=1.0)


def _sums(
    spec: NetworkSpec, data: Batch, basis: Basis, coding: Tensor, point: Floats
) -> tuple[Floats, Floats]:
    """Each fold's Fisher information and score, in units of the noise."""
    at = torch.tensor(point, dtype=torch.float32, device=coding.device).reshape(coding.shape[1], -1)
    grams, scores = (
        np.zeros((spec.members, len(point), len(point))),
        np.zeros((spec.members, len(point))),
    )
    noise = information = 0.0
    stride = 1 + spec.rows // INFORMATION_ROWS
    size = chunk_rows(at, CHUNK_ROWS)
    for fold in range(spec.members):
        for arm, code in enumerate(coding):
            for rows in ((data["fold"] == fold) & (data["arm"] == arm)).nonzero()[:, 0].split(size):
                x = _with_intercept(basis(data["x"][rows]))
                weight = data["weight"][rows]
                slope, curvature = spec.link.scoring(x @ (code @ at), data["y"][rows])
                some = x[::stride]
                row_information = (weight * curvature)[::stride] * stride
                grams[fold] += (
                    torch.kron(code.outer(code), some.T * row_information @ some).cpu().numpy()
                )
                scores[fold] += torch.kron(code, (weight * slope) @ x).cpu().numpy()
                noise += float((weight * slope).square().sum())
                information += float(weight @ curvature)
    return grams * information / noise, scores * information / noise


def _posterior_mean(
    gram: Floats,
    target: Floats,
    families: Integers,
    free: Flags,
    start: Floats,
) -> Floats:
    """The coefficients' posterior mean, by coordinate ascent from `start`.

    The likelihood is normal, with X'X in `gram` and X'y in `target`. Coefficients of one family
    share a prior, and the `free` ones (the intercepts) are not shrunk.
    """
    precision = gram.diagonal() + 1e-9
    mean = start.copy()
    typical = np.array([np.median(precision[families == f]) for f in families])
    variances = SCALES**2 / typical[:, None]
    shrinkage = variances / (variances + 1 / precision[:, None])
    log_evidence = np.log1p(-shrinkage + 1e-300) / 2
    member = families == np.unique(families)[:, None]
    shares = np.tile(PRIOR_COUNTS / PRIOR_COUNTS.sum(), (len(mean), 1))
    left = target - gram @ mean
    for _ in range(SWEEPS):
        prior = np.log(member.T @ (member @ shares + PRIOR_COUNTS)) + log_evidence
        for j in range(len(mean)):
            alone = mean[j] + left[j] / precision[j]
            odds = prior[j] + shrinkage[j] * (alone * alone * precision[j] / 2)
            odds = np.exp(odds - odds.max())
            shares[j] = odds / odds.sum()
            new = alone if free[j] else alone * (shares[j] @ shrinkage[j])
            left -= gram[j] * (new - mean[j])
            mean[j] = new
    return mean
