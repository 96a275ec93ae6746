"""How well a score ranks users by uplift. Ties are grouped, so row order never matters."""

from dataclasses import dataclass

import numpy as np

from idum.arrays import Floats


@dataclass(frozen=True)
class Ranking:
    """Each user's span in the queue for an offer, from 0 (first) to 1. Tied users share a span."""

    start: Floats
    end: Floats

    @classmethod
    def by(cls, score: Floats, weights: Floats | None = None) -> Ranking:
        """With `weights`, a user's span is as long as their weight."""
        group = np.unique(-score, return_inverse=True)[1]
        # A span of no length would have no share of any depth.
        lengths = None if weights is None else weights + 1e-6
        sizes = np.bincount(group, lengths)
        ends = sizes.cumsum()
        return cls((ends - sizes)[group] / sizes.sum(), ends[group] / sizes.sum())

    @property
    def middle(self) -> Floats:
        return (self.start + self.end) / 2

    def within(self, depth: float) -> Floats:
        """Each user's chance of an offer when the top share `depth` get one."""
        return ((depth - self.start) / (self.end - self.start)).clip(0, 1)

    def area(self, effects: Floats) -> Floats:
        """Terms whose mean is the area between the gain curve and that of random targeting."""
        return (effects - effects.mean()) * (0.5 - self.middle)


def regret(score: Floats, truth: Floats, depth: float = 0.3) -> float:
    """The share of the attainable gain over random targeting that is lost: 0 is best, 1 random."""
    ours, best = (Ranking.by(s).within(depth) @ truth for s in (score, truth))
    return float((best - ours) / (best - depth * truth.sum()))


def average_and_stability(errors: Floats) -> tuple[float, float]:
    """Kuang et al.'s Eq. 1 and 2: the mean of an error over environments, and its spread."""
    return float(errors.mean()), float(errors.std(ddof=1))
