"""Real customers, and the random functions of their features that problems are built from."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.stats import rankdata

from idum.arrays import Floats

TAIL = 3
"""Scores are cut at this many deviations, so that a few outliers cannot hold a whole effect."""
COMMONEST_SHARE = 0.85
"""A column in which more customers than this share one value drives nothing."""


def standardised(values: Floats) -> Floats:
    return ((values - values.mean()) / values.std()).clip(-TAIL, TAIL)


def _score(column: pl.Series, rng: Generator) -> Floats:
    """A category's levels get random values. A number acts by its size or by its rank."""
    if column.dtype == pl.String:
        levels = column.fill_null("").rank("dense").to_numpy()
        return standardised(rng.normal(size=levels.max() + 1)[levels])
    values = column.cast(pl.Float64).fill_null(column.median()).to_numpy()
    return standardised(rankdata(values) if rng.random() < 0.5 else values)


@dataclass(frozen=True)
class Customers:
    table: pl.DataFrame
    """What a model sees."""
    scores: Floats
    """[customers, columns]: the columns that can drive an outcome, standardised."""
    appetite: Floats
    """How readily each buys without an offer, standardised. It sets the baseline."""

    @classmethod
    def of(cls, table: pl.DataFrame, rng: Generator) -> Self:
        varied = [c for c in table if c.unique_counts().max() < COMMONEST_SHARE * len(table)]
        scores = np.column_stack([_score(column, rng) for column in varied])
        customers = cls(table, scores, appetite=np.zeros(len(table)))
        return replace(customers, appetite=customers.mixture(rng))

    def __len__(self) -> int:
        return len(self.table)

    def pick(self, count: int, rng: Generator) -> Floats:
        """[customers, count] scores at random, or all of them if there are fewer."""
        return self.scores[:, rng.permutation(self.scores.shape[1])[:count]]

    def amounts(self, rng: Generator) -> list[Floats]:
        """The columns that hold an amount or a count, in their own units and in random order."""
        numbers = self.table.select(pl.selectors.numeric()).cast(pl.Float64)
        filled = numbers.fill_null(strategy="mean")
        columns = [c.to_numpy() for c in filled if c.n_unique() > 10 and c.min() >= 0 < c.median()]
        return [columns[j] for j in rng.permutation(len(columns))]

    def linear(self, count: int, rng: Generator) -> Floats:
        """A standardised sum of `count` scores with random slopes."""
        picked = self.pick(count, rng)
        return standardised(picked @ rng.normal(size=picked.shape[1]))

    def mixture(self, rng: Generator) -> Floats:
        """A standardised sum of slopes, a wave, a step and an interaction, with random weights."""
        a, b, c, d = self.pick(4, rng).T
        wave = np.sin(rng.uniform(1, 2) * a + rng.uniform(0, np.pi))
        terms = np.column_stack([standardised(term) for term in (wave, 1.0 * (b > 0), c * d)])
        return standardised(self.linear(8, rng) + terms @ rng.normal(0, 0.6, 3))
