"""Thin the users who had next to no chance of an offer. Most of a campaign's rows are such.

Every row that got an offer is kept. A row that got none is kept with a probability k that depends
only on its chances. Among the kept rows, the chance of no offer is then in the ratio k p0 to each
offer's p, so they are an experiment with exact chances too, and a smaller and more even one.
"""

from dataclasses import replace

import numpy as np

from idum_training.data.log import Log
from idum_training.data.logged_chances import LoggedChances

TYPICAL_ROWS = 15_000
"""A uniform sample of so many users is always kept, to describe them all."""
MOST_ROWS = 80_000
WORTH_THINNING = 0.9
"""A log of which a larger share would be kept is kept whole."""
CONTROLS = (20, 10, 5, 3)
"""For each offer: as many as fit in `MOST_ROWS`. With r, variance rises by 1 / r at most."""


def thinned(log: Log, seed: int) -> Log:
    """The log must have every arm's chance."""
    assert log.logged is not None
    chances = log.logged.every_arm
    assert chances is not None
    control = chances[:, 0]
    odds = (1 - control) / control.clip(1e-12)
    for controls in CONTROLS:
        keep = (controls * odds).clip(min(1, TYPICAL_ROWS / len(odds)), 1)
        inclusion = 1 - control * (1 - keep)
        if inclusion.sum() <= MOST_ROWS:
            break
    if inclusion.mean() > WORTH_THINNING:
        return log
    kept_by_arm = np.ones(chances.shape)
    kept_by_arm[:, 0] = keep
    kept = np.where(log.arm == 0, keep, 1)
    logged = LoggedChances(
        None, log.logged.received * kept / inclusion, chances * kept_by_arm / inclusion[:, None]
    )
    rows = np.flatnonzero(np.random.default_rng(seed).random(len(kept)) < kept)
    return replace(log, logged=logged, inclusion=inclusion).take(rows)
