"""A bundle's held-out rows: what the model predicted for them, and what the log showed.

They hold no feature and no id. Campaigns plan their first price from them.
"""

import io
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from idum.arrays import Floats, Integers
from idum.scoring.scorer import Scores

MOST_ROWS = 200_000


@dataclass(frozen=True)
class HeldOut:
    """The content of `held_out.parquet`."""

    scores: Scores
    effects: Floats
    """[rows, arms]: doubly robust, so noisy but unbiased."""
    user: Integers
    """A code that is the same for one user's rows."""

    def to_bytes(self) -> bytes:
        columns = {name: array for name, array in vars(self.scores).items() if array is not None}
        columns |= {"effects": self.effects, "user": self.user}
        frame = pl.DataFrame(
            {
                name: a.astype(np.float32) if a.dtype.kind == "f" else a
                for name, a in columns.items()
            }
        )
        file = io.BytesIO()
        frame.sample(min(len(frame), MOST_ROWS), seed=0, shuffle=True).write_parquet(file)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        arrays = {column.name: column.to_numpy() for column in pl.read_parquet(content)}
        arrays = {
            name: a.astype(np.float64) if a.dtype.kind == "f" else a for name, a in arrays.items()
        }
        effects = arrays.pop("effects")
        user = arrays.pop("user")
        return cls(Scores(**arrays), effects, user)
