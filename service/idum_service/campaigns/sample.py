"""Some users who stand for many, by whom the limits are priced."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from idum.arrays import Flags, Floats, Indices


@dataclass(frozen=True, slots=True)
class Sample:
    gains: Floats
    """[rows, offers], like the next: in one of each user's scenarios."""
    costs: Floats
    within: Flags
    """[rows, limits]"""
    weights: Floats
    """[rows]: how many users each stands for."""

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: Indices | Flags | slice) -> Sample:
        return Sample(self.gains[rows], self.costs[rows], self.within[rows], self.weights[rows])

    @property
    def users(self) -> float:
        return float(self.weights.sum())

    def resized(self, users: float) -> Self:
        """So many users, like these."""
        return replace(self, weights=self.weights * (users / (self.users or 1)))

    def thinned(self, rows: int) -> Sample:
        """At most so many rows, which stand for as many users. The rows are of equal weight."""
        if len(self) <= rows:
            return self
        kept = np.random.default_rng(len(self)).choice(len(self), rows, replace=False)
        return self[kept].resized(self.users)

    @classmethod
    def joined(cls, parts: Sequence[Sample]) -> Self:
        return cls(*(np.concatenate([getattr(p, name) for p in parts]) for name in cls.__slots__))

    def packed(self) -> list[bytes]:
        """Each row's gains and costs, as a decision stores them."""
        return list(map(bytes, np.hstack([self.gains, self.costs]).astype("<f4").view(np.uint8)))

    @classmethod
    def unpacked(cls, stored: Sequence[bytes], within: Flags, offers: int) -> Self:
        rows = np.frombuffer(b"".join(stored), "<f4").reshape(-1, 2 * offers).astype(np.float64)
        return cls(rows[:, :offers], rows[:, offers:], within, np.ones(len(rows)))
