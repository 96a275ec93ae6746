"""Pick the few columns whose curves and products are worth reading."""

import math

import numpy as np
import torch

from idum.arrays import Floats
from idum_training.models.context import FitContext

MOST_COLUMNS = 12
SCANNED_ROWS = 200_000
CHUNK_ROWS = 4_096


def leading_columns(context: FitContext) -> list[int]:
    """The input columns that most folds' trees use, and those where the trees missed an effect.

    Trees are greedy, so they miss two features that matter only together. A score test of every
    pair against the trees' residuals finds those, with one matrix product.
    """
    owner = context.spec.inputs.owner.cpu().numpy()
    gains = context.gains
    used = [j for j in np.argsort(-gains.sum(0), kind="stable") if (gains[:, j] > 0).mean() > 0.5]
    # A category's first columns are its commonest values.
    by_trees = [int(column) for j in used for column in np.flatnonzero(owner == j)[:2]]
    scores = _scores(context)
    pairs = np.argwhere(scores > math.sqrt(2 * math.log(scores.size)) - 0.2)
    pairs = pairs[np.argsort(-scores[tuple(pairs.T)], kind="stable")]
    alone = np.argsort(-scores[-1, :-1], kind="stable")[: (scores[-1, :-1] > 2.7).sum()]
    by_scan = [int(column) for column in (*pairs.ravel(), *alone) if column < len(owner)]
    half = MOST_COLUMNS // 2
    return list(
        dict.fromkeys([*by_trees[:half], *list(dict.fromkeys(by_scan))[:half], *by_trees[half:]])
    )[:MOST_COLUMNS]


def _scores(context: FitContext) -> Floats:
    """[columns + 1, columns + 1]: each product's largest z over the arms. The last column is 1."""
    nuisance = context.nuisance
    rows = slice(None, None, 1 + len(context.fold) // SCANNED_ROWS)
    missed = context.tensor(
        nuisance.y - nuisance.expected[np.arange(len(context.fold)), nuisance.arm]
    )[rows]
    treatment_residual = context.tensor(
        nuisance.treatment_residual[rows, 1:] * nuisance.correction[rows, None]
    ).T
    terms = treatment_residual * missed - (treatment_residual * missed).mean(1, keepdim=True)
    chunks = context.data["x"][rows].split(CHUNK_ROWS)
    centre = torch.stack([torch.tanh(chunk).sum(0) for chunk in chunks]).sum(0) / len(missed)
    sums = squares = torch.zeros((), device=context.device)
    for chunk, term in zip(chunks, terms[:, None].split(CHUNK_ROWS, 2), strict=True):
        x = torch.nn.functional.pad(torch.tanh(chunk) - centre, (0, 1), value=1.0)
        sums, squares = sums + x.T * term @ x, squares + x.T**2 * term**2 @ x**2
    return (sums.abs() / (squares + 1e-30).sqrt()).amax(0).double().cpu().numpy()
