"""Turn each feature into one column of numbers, in which the screen can look for correlations."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from idum.arrays import Floats, Integers, Matrix

QUANTILES = np.linspace(0, 1, 21)
SAMPLE_ROWS = 10_000
FOLDS = 5


def feature_scores(
    x: Matrix, categorical: Sequence[bool], group: Integers, effects: Floats, weight: Floats
) -> Matrix:
    """[features, rows], from `x` [rows, features]. `group` is each row's environment.

    A score is NaN in a gap, and throughout an environment in which the feature never varies.
    """
    scores = np.array(x.T, np.float32, order="C")
    for rows in (group == each for each in np.unique(group)):
        constant = np.fmin.reduce(x[rows]) == np.fmax.reduce(x[rows])
        scores[np.ix_(constant, rows)] = np.nan
    for score, is_category in zip(scores, categorical, strict=True):
        known = ~np.isnan(score)
        if known.any() and is_category:
            score[known] = _level_effects(score[known], effects[known], weight[known])
        elif known.any():
            score[known] = _normal_scores(score[known])
    return scores


def _normal_scores(values: Matrix) -> Floats:
    """The normal quantile of each value's rank, so that tails and units do not matter."""
    sample = np.sort(np.r_[values[:: 1 + len(values) // SAMPLE_ROWS], values.min(), values.max()])
    knots = np.unique(np.quantile(sample, QUANTILES, method="nearest"))
    ranks = (sample.searchsorted(knots, "left") + sample.searchsorted(knots, "right")) / 2
    return np.interp(values, knots, ndtri(ranks / len(sample)))


def _level_effects(codes: Matrix, effects: Floats, weight: Floats) -> Floats:
    """How far the effect in each row's level is above the mean, as the other folds' rows show."""
    level = codes.astype(np.int64)
    fold = np.arange(len(level)) % FOLDS
    total = weight.sum() + 1e-12
    sums, weights = (
        np.bincount(level * FOLDS + fold, each, (level.max() + 1) * FOLDS).reshape(-1, FOLDS)
        for each in (weight * (effects - weight @ effects / total), weight)
    )
    # A small level is drawn towards 0, as if it had an average level's rows more.
    outside = weights.sum(1, keepdims=True) - weights + total / len(weights)
    return ((sums.sum(1, keepdims=True) - sums) / outside)[level, fold]
