"""Search the choices of a few users under many limits, keeping the most hopeful partial plans.

As in `exact.py`, users are added one at a time, and a plan is dropped when the relaxation's prices
cannot lift it above the best known. Of plans that leave the same room, only the best is kept. The
result is the optimum unless more plans than the beam's width were still in the running.
"""

import numpy as np

from idum.allocation.knapsack import Choice
from idum.allocation.packing import Packing
from idum.arrays import Floats

CELLS = 400_000
"""Users times plans, which bounds the time. With over ten limits there are fewer plans."""


def searched(problem: Packing, known: Choice, prices: Floats) -> Choice:
    """The best choice found; `known` itself unless another gains more."""
    users, options = problem.gains.shape
    rows, columns = np.divmod(np.arange(users * options), options)
    limits = range(len(prices))
    taken = np.stack([problem.taken(limit, rows, columns) for limit in limits], 1)
    taken = taken.reshape(users, options, -1) * np.isfinite(problem.gains)[:, :, None]
    most = taken.max(1)
    scarce = most.sum(0) > problem.capacities
    taken, most, prices = taken[:, :, scarce], most[:, scarce], prices[scarce]
    usable = most.sum(0) - most.cumsum(0)
    best = (problem.gains - taken @ prices).max(1)
    still_to_come = best.sum() - best.cumsum()
    to_beat = problem.gain(known) * (1 + 1e-12)
    width = int(CELLS / users / max(1, len(prices) / 10))
    mixer = np.random.default_rng(0).integers(2**63, size=len(prices))

    gain = np.zeros(1)
    left = problem.capacities[None, scarce]
    history = []
    for user in range(users):
        gain = (gain[:, None] + problem.gains[user]).ravel()
        # Room that the users still to come cannot use is worth nothing.
        left = np.minimum(left[:, None] - taken[user], usable[user]).reshape(len(gain), -1)
        hope = gain + left @ prices + still_to_come[user]
        kept = np.flatnonzero((hope > to_beat) & (left >= 0).all(1))
        if not len(kept):
            return known
        kept = kept[np.argsort(-hope[kept], kind="stable")]
        kept = kept[np.sort(np.unique(left[kept] @ mixer, return_index=True)[1])[:width]]
        gain, left = gain[kept], left[kept]
        history.append(kept)

    choice = np.empty_like(known)
    plan = int(gain.argmax())
    for user in reversed(range(users)):
        plan, choice[user] = divmod(int(history[user][plan]), options)
    return choice
