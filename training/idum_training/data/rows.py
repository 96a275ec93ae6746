"""Work on a large matrix a part at a time, so that it is never copied whole."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from idum.arrays import Floats, Indices, Integers, Matrix

CHUNK_ROWS = 50_000
SIDE_BY_SIDE = min(4, pl.thread_pool_size())
"""Folds worked on at once. A tree on a few columns is too small a job to share between threads."""
MOST_ROWS = 200_000


@dataclass(frozen=True)
class Widened:
    """A matrix with more columns beside it. They are joined only for the rows that are taken."""

    left: Rows
    right: NDArray[Any]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.right), self.left.shape[1] + self.right.shape[1]

    def __len__(self) -> int:
        return len(self.right)

    def __getitem__(self, rows: Indices) -> Matrix:
        return np.hstack([self.left[rows], self.right[rows]], dtype=np.float32)


type Rows = Matrix | Widened


def each_fold(predict: Callable[[int, Matrix], Floats], x: Rows, fold: Integers) -> Floats:
    """Each row's out-of-fold prediction: `predict(k, rows)` is called on the rows of fold k."""
    return by_fold(lambda k, rows: predict(k, x[rows]), fold, CHUNK_ROWS)


def by_fold(
    predict: Callable[[int, Indices], Floats],
    fold: Integers,
    chunk_rows: int,
    start_thread: Callable[[], None] | None = None,
) -> Floats:
    """Each row's result from `predict(k, rows)`, where k is its fold. Chunks run side by side."""
    chunks = [
        (k, rows)
        for k in range(fold.max() + 1)
        for rows in np.array_split(np.flatnonzero(fold == k), 1 + (fold == k).sum() // chunk_rows)
    ]
    with ThreadPoolExecutor(SIDE_BY_SIDE, initializer=start_thread) as pool:
        joined = np.concatenate(list(pool.map(lambda chunk: predict(*chunk), chunks)))
    result = np.empty_like(joined)
    result[np.argsort(fold, kind="stable")] = joined
    return result


def importance_sample(sizes: Floats, seed: int) -> tuple[Indices, Floats]:
    """The indices of about `MOST_ROWS` rows, and each one's probability of inclusion.

    A row is likelier to be drawn the larger its error in `sizes` [rows]. This is minimal variance
    sampling (Ibragimov and Gusev, 2019). Under weights of one over that probability, a fifth of a
    log with a 3% outcome is seven eighths as precise as all of it.
    """
    if len(sizes) <= MOST_ROWS:
        return np.arange(len(sizes)), np.ones(len(sizes))
    # The floor keeps rows whose error is small now, and may not be for a better model.
    inclusion = np.abs(sizes) + 0.25 * np.abs(sizes).mean() + 1e-30
    for _ in range(20):
        inclusion = (inclusion * MOST_ROWS / inclusion.sum()).clip(max=1)
    rows = np.flatnonzero(np.random.default_rng(seed).random(len(sizes)) < inclusion)
    return rows, inclusion[rows]
