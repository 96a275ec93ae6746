"""The arithmetic of the tables that `idum.metrics` does not have."""

import numpy as np

from idum.arrays import Floats

FLAT = 0.001
"""A step in uplift between neighbouring sizes that is smaller than this is neither up nor down."""


def peer_means(regrets: Floats) -> Floats:
    """Each peer's mean, from [peers, draws] with NaN where one was not run.

    A peer that ran on only some draws takes, for the others, the figures of the best peer that ran
    on all. So every mean is over the same draws, and a slow peer can still be the best.
    """
    means = regrets.mean(1)
    if np.isnan(means).all():
        return means
    skipped = np.isnan(regrets)
    filled = np.where(skipped, regrets[np.nanargmin(means)], regrets)
    return np.where(skipped.all(1), np.nan, filled.mean(1))


def profit_share(predicted: Floats, truth: Floats, value: float, costs: Floats) -> float:
    """The share of the best possible profit, if each user gets the size that seems best, or none.

    `predicted` and `truth` are uplifts [users, sizes], and `value` is what one outcome earns.
    """

    def profits(uplift: Floats) -> Floats:
        return np.column_stack([np.zeros(len(uplift)), value * uplift - costs])

    real = profits(truth)
    chosen = profits(predicted).argmax(1)
    return real[np.arange(len(real)), chosen].sum() / real.max(1).sum()


def up_and_down(uplift: Floats) -> float:
    """The share of users whose curve, of [users, sizes], both rises and falls."""
    steps = np.diff(uplift)
    return np.mean((steps > FLAT).any(1) & (steps < -FLAT).any(1))
