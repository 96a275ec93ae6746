"""Reduce a log to a few small matrices for each environment. The screen's tests read only these."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from idum.arrays import Floats, Integers, Matrix

TINY = 1e-12


@dataclass(frozen=True)
class Moments:
    """Sums of products of the scores z, which are standardised within each environment."""

    rows: Floats
    """[environments]: how many rows each is worth."""
    correlation: Floats
    """[environments, features, features]"""
    tails: Floats
    """[features, features]: a correlation's sampling variance, over that of normal features."""
    spread: Floats
    """[environments, features]: the standard deviation that each score was divided by."""
    gram: Floats
    """[environments, features, features]: z'Wz, of the weighted regression of the effects on z."""
    link: Floats
    """[environments, features]: z'W effects."""
    noise: Floats
    """[environments, features]: the sampling variance of `link`."""

    @classmethod
    def of(
        cls, scores: Matrix, group: Integers, users: Floats, effects: Floats, weight: Floats
    ) -> Self:
        """`scores` is [features, rows], with NaN for a gap. The others are [rows].

        `group` is each row's environment, and `users` is how many users it stands for. `effects`
        and `weight` are the R-learner's target and weight.
        """
        parts = []
        for rows in (np.flatnonzero(group == each) for each in np.unique(group)):
            known = ~np.isnan(scores[:, rows])
            share = users[rows] / users[rows].sum()
            z = _centred(np.where(known, scores[:, rows], 0), known, share)
            spread = np.sqrt(_mean(z**2, known, share) + TINY)
            z /= spread
            among_users = [_products(each, share) for each in (known, z, z**2)]

            z = _centred(z, known, weight[rows])
            errors = weight[rows] * (
                effects[rows] - np.average(effects[rows], weights=weight[rows])
            )
            regression = _products(z, weight[rows]), z @ errors, z**2 @ errors**2 + TINY
            parts.append((1 / (share @ share), *among_users, spread[:, 0], *regression))
        sizes, both, products, squares, spreads, gram, link, noise = map(
            np.array, zip(*parts, strict=True)
        )

        pairs = np.tensordot(sizes, both, 1) + TINY
        pooled = np.tensordot(sizes, products, 1) / pairs
        tails = np.tensordot(sizes, squares, 1) / pairs / (1 + 2 * pooled**2)
        # Rows with a gap count at the pooled values, so that more gaps are not a change.
        correlation = products + (1 - both) * pooled
        present = both.diagonal(axis1=1, axis2=2)
        usual = sizes @ (present * spreads) / pairs.diagonal()
        spreads = present * spreads + (1 - present) * usual + TINY
        return cls(sizes, correlation, tails.clip(1), spreads, gram, link, noise)


def _mean(values: Matrix, known: Matrix, weight: Floats) -> Matrix:
    """[features, 1]: the weighted mean of the known values. The others must be 0."""
    single = weight.astype(np.float32)
    return np.asarray(values @ single / (known @ single + TINY), np.float32)[:, None]


def _centred(values: Matrix, known: Matrix, weight: Floats) -> Matrix:
    return (values - _mean(values, known, weight)) * known


def _products(values: Matrix, weight: Floats) -> Floats:
    scaled = values * np.sqrt(weight, dtype=np.float32)
    return (scaled @ scaled.T).astype(np.float64)
