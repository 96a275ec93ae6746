"""Whether several arms help when taken together, as many sizes with few rows each may."""

from collections.abc import Sequence

import numpy as np

from idum.arrays import Integers
from idum.metrics.intervals import NORMAL_95, Interval


def joint_z(averages: Sequence[Interval | None], received: Integers) -> float:
    """The mean of the arms' average effects, weighted by precision, over its standard error.

    `received` [rows] is each row's arm. It shows how much of each arm's variance is control's,
    which all the arms share.
    """
    rows = np.bincount(received, minlength=1 + len(averages))
    known = [
        (each["estimate"], (each["high"] - each["low"]) / (2 * NORMAL_95), own / (own + rows[0]))
        for each, own in zip(averages, rows[1:], strict=True)
        if each and each["high"] > each["low"]
    ]
    if not known:
        return 0.0
    estimate, error, from_control = np.array(known).T
    shared = (np.sqrt(from_control) / error).sum() ** 2
    own_variance = ((1 - from_control) / error**2).sum()
    return float((estimate / error**2).sum() / np.sqrt(shared + own_variance))
