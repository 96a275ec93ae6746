"""The balance check of an experiment: which columns tell who got an offer, beyond given chances."""

from collections.abc import Sequence

import numpy as np

from idum.arrays import Floats, Integers
from idum_training.data.columns import Column
from idum_training.data.log import Log

SAMPLE_ROWS = 60_000
"""With no more than these, a difference that is certain is also large enough to matter."""
CERTAIN = 5.0
"""In standard errors: of randomised logs with a thousand columns, about one in 100 passes it."""
LEAST_VARIANCE = 20
"""A count with less variance than this is too far from normal to be judged."""
EDGES = np.arange(1, 6) / 6
MOST_BINS = 64


def imbalanced(log: Log, columns: Sequence[Column], chances: Floats) -> list[str]:
    """The names of the columns that predict the arm, the strongest first.

    `chances` is [rows, 1 + arms]: how the arms should have been given out.
    """
    rows = slice(None, None, 1 + len(log.y) // SAMPLE_ROWS)
    chances = chances[rows]
    residuals = np.eye(chances.shape[1])[log.arm[rows]] - chances
    unit = None if log.unit is None else log.unit[rows]
    scores = {
        column.name: _score(column.take(rows), residuals, chances * (1 - chances), unit)
        for column in columns
    }
    return sorted((name for name in scores if scores[name] > CERTAIN), key=lambda n: -scores[n])


def _score(column: Column, residuals: Floats, variances: Floats, unit: Integers | None) -> float:
    """The largest z, over the arms, of one bin against the rest, or of a trend over the bins."""
    bins = _bins(column)
    contrasts = np.eye(bins.max() + 1)
    if not column.categorical:
        counts = np.bincount(bins)
        contrasts = np.vstack([contrasts, (counts.cumsum() - counts / 2) / len(bins)])
    largest = 0.0
    for residual, variance in zip(residuals.T, variances.T, strict=True):
        information = np.bincount(bins, variance)
        centred = contrasts - (contrasts @ information / (information.sum() + 1e-30))[:, None]
        spreads = centred**2 @ information
        enough = spreads >= LEAST_VARIANCE
        enough[-1] |= not column.categorical and spreads[-1] >= LEAST_VARIANCE / 4
        scores = np.abs(centred @ np.bincount(bins, residual)) / np.sqrt(spreads + 1e-30) * enough
        if unit is not None:
            for k in np.flatnonzero(scores > CERTAIN):
                terms = np.bincount(unit, centred[k, bins] * residual)
                scores[k] *= min(1.0, np.sqrt(spreads[k] / (terms.var() * len(terms) + 1e-30)))
        largest = max(largest, float(scores.max()))
    return largest


def _bins(column: Column) -> Integers:
    """[rows]: a bin for each sixth of a number and for each value on an edge; or the categories."""
    cells = np.nan_to_num(column.cells, nan=-np.inf)
    if column.categorical:
        _, codes, counts = np.unique(cells, return_inverse=True, return_counts=True)
        return np.argsort(np.argsort(-counts, kind="stable")).clip(max=MOST_BINS)[codes]
    known = column.cells[~np.isnan(column.cells)]
    edges = np.unique([-np.inf, *(np.quantile(known, EDGES, method="lower") if len(known) else ())])
    return np.add(edges.searchsorted(cells, "left"), edges.searchsorted(cells, "right"))
