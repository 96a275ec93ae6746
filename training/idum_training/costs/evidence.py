"""Which rows of a log tell what an arm costs, and how much each one counts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from idum.arrays import Flags, Floats, Integers
from idum.errors import IdumError, quoted
from idum_training.data.arms import Arms
from idum_training.data.experiment import Experiment
from idum_training.data.log import Log

FEWEST_DISCOUNTS = 10
"""With fewer, an arm's cost is not known to within a third."""


@dataclass(frozen=True)
class KnownCosts:
    """The rows that costs are learnt from. Each array is [rows], and arm 0 is the first offer."""

    arm: Integers
    cost: Floats
    weight: Floats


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


def learnable(arms: Arms, cost: Floats) -> Flags:
    """[arms]: whether enough rows had a discount."""
    return np.bincount(arms.received, cost > 0, len(arms.labels))[1:] >= FEWEST_DISCOUNTS


def refuse_too_few_discounts(column: str | None, logs: Sequence[Log | Experiment]) -> None:
    """Before the fit: a column that was named with --cost must teach the cost of some arm."""
    costed = (log.cost is not None and learnable(log.arms, log.cost).any() for log in logs)
    if column is not None and not any(costed):
        raise IdumError(
            f"Column {quoted(column)} shows under {FEWEST_DISCOUNTS} discounts for every offer, "
            "which is too few to learn a cost from. Check that it holds the discount that each "
            "row was given; or name it with --ignore, and leave out --cost."
        )
