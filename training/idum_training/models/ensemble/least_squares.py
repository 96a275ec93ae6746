"""Fit a weighted regression whose terms come in blocks, each with its own families of priors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from idum.arrays import Floats, Indices
from idum_training.models.ensemble.shrinkage import Likelihood, Prior, posterior
from idum_training.models.ensemble.terms import FAMILIES, Family, Group

CHUNK_ROWS = 2_048


@dataclass(frozen=True)
class Block:
    """Some of a regression's terms."""

    groups: Sequence[Group]
    passed_over: Tensor
    """[FAMILIES]"""
    information: float
    """The precision that the coefficient of a constant term would have."""
    pool: int = 0
    """Blocks of one pool share their priors."""


def fit_blocks(
    blocks: Sequence[Block],
    design: Callable[[Indices], Tensor],
    response: Floats,
    weight: Floats,
    errors: Floats,
    parts: Sequence[Indices],
) -> tuple[Tensor, Tensor]:
    """The posterior mean [terms], and an upper triangular root of its covariance.

    `design` takes rows from one of the `parts` to their terms [terms, rows]. It may stop short of
    the last terms, which are then 0. `errors` [rows] are those of a rough fit.
    """
    prior = _prior(blocks)
    gram = torch.zeros(len(prior.group), len(prior.group), dtype=torch.float64)
    target = torch.zeros(len(prior.group), dtype=torch.float64)
    root = torch.tensor(weight).sqrt()
    scaled = torch.tensor(response) * root
    for part in parts:
        for start in range(0, len(part), CHUNK_ROWS):
            rows = part[start : start + CHUNK_ROWS]
            terms = design(rows).mul_(root[rows].float())
            width = len(terms)
            half = width // 2  # The lower left quarter is not needed.
            gram[:half, :width] += terms[:half] @ terms.T
            gram[half:width, half:width] += terms[half:] @ terms[half:].T
            target[:width] += terms @ scaled[rows].float()
    gram = gram.triu() + gram.triu(1).T
    rough_squares = float(weight @ errors**2)
    likelihood = Likelihood(gram, target, float(scaled @ scaled), len(weight), rough_squares)
    mean, covariance_root = posterior(likelihood, prior)
    return mean.float(), covariance_root.float()


def inverse_variances(weight: Floats, errors: Floats) -> Floats:
    """`weight` [rows], scaled so that a weighted mean's precision is the weights' sum."""
    return weight * weight.sum() / (((weight * errors) ** 2).sum() + 1e-30)


def _prior(blocks: Sequence[Block]) -> Prior:
    sizes, families, information = [], [], []
    passed_over = torch.zeros(1 + max(block.pool for block in blocks), FAMILIES).double()
    for block in blocks:
        passed_over[block.pool] += block.passed_over
        for size, family in block.groups:
            sizes.append(size)
            families.append(0 if family == Family.FREE else block.pool * FAMILIES + family)
            information += [block.information + 1e-12] * size
    return Prior(
        torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes)),
        torch.tensor(families),
        passed_over.flatten(),
        torch.tensor(information, dtype=torch.float64),
    )
