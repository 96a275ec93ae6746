"""Which rows of a log tell what an arm costs, and how much each one counts."""

import numpy as np

from idum.arrays import Flags, Floats, Integers
from idum_training.data.log import Log

FEWEST_DISCOUNTS = 10
"""With fewer, an arm's cost is not known to within a third."""


def known_weights(log: Log) -> Floats:
    """[rows]: how many rows each one's cost stands for. It is 0 for control and for a gap.

    Gaps fall mostly on buyers, whose costs are the largest. So a row stands for those with its arm
    and kind of outcome in the same log, and a log tells nothing of an arm if it lacks one kind.
    """
    assert log.cost is not None
    source = log.environments.group if log.joined and log.environments else 0
    cell = source * len(log.arms.sizes) + log.arm
    stratum = 2 * cell + (log.y != 0)
    known = ~np.isnan(log.cost) & (log.arm > 0)
    rows, recorded = (np.bincount(stratum, each, 2 * cell.max() + 2) for each in (None, known))
    whole = ((recorded > 0) | (rows == 0)).reshape(-1, 2).all(1)
    return known * whole[cell] * rows[stratum] / recorded[stratum].clip(1)


def learnable(arm: Integers, cost: Floats, arms: int) -> Flags:
    """[arms]: whether enough rows had a discount. In `arm`, control is 0."""
    return np.bincount(arm, cost > 0, 1 + arms)[1:] >= FEWEST_DISCOUNTS
