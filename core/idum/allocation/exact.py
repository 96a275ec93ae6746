"""The exact optimum for a few users, by dynamic programming over undominated partial plans.

Users are added one at a time (Nemhauser and Ullmann, 1969). A partial plan is dropped when another
with as many users served costs no more and gains as much, or when even the relaxation's prices
cannot lift it above the best plan known.
"""

import numpy as np
from numpy.typing import NDArray

from idum.allocation.knapsack import Choice, Knapsack
from idum.arrays import Floats, Integers

MOST_PLANS = 200_000
"""Bounds the time. It takes gains that are proportional to many distinct costs to reach it."""


def improve(problem: Knapsack, known: Choice, price: float, slot_price: float) -> Choice:
    """The best choice; `known` itself unless another gains more. Any prices give a true bound."""
    options = len(problem.gains)
    takes_a_slot = (np.arange(options) > 0) & (problem.slots < problem.users)
    slot_price *= takes_a_slot.any()
    net = problem.gains - price * problem.costs - slot_price * takes_a_slot[:, None]
    still_to_come = net.max(0).sum() - net.max(0).cumsum()
    to_beat = problem.gain(known).sum() * (1 + 1e-12)

    gain = np.zeros(1)
    cost = np.zeros(1, np.int64)
    served = np.zeros(1, np.int64)
    history = []
    for user in range(problem.users):
        gain = (gain[:, None] + problem.gains[:, user]).ravel()
        cost = (cost[:, None] + problem.costs[:, user]).ravel()
        served = (served[:, None] + takes_a_slot).ravel()
        unspent = price * (problem.budget - cost) + slot_price * (problem.slots - served)
        hope = gain + unspent + still_to_come[user]
        kept = np.flatnonzero(
            (cost <= problem.budget) & (served <= problem.slots) & (hope > to_beat)
        )
        if not len(kept):
            return known
        kept = kept[_undominated(gain[kept], cost[kept], served[kept])]
        if len(kept) > MOST_PLANS:
            kept = kept[np.argpartition(-hope[kept], MOST_PLANS)[:MOST_PLANS]]
        gain = gain[kept]
        cost = cost[kept]
        served = served[kept]
        history.append(kept)
    if gain.max() <= to_beat:
        return known

    choice = np.empty_like(known)
    plan = int(gain.argmax())
    for user in reversed(range(problem.users)):
        plan, choice[user] = divmod(int(history[user][plan]), options)
    return choice


def _undominated(gain: Floats, cost: Integers, served: Integers) -> NDArray[np.intp]:
    order = np.lexsort((-gain, cost, served))
    rank = (np.unique(gain, return_inverse=True)[1] + served * len(gain))[order]
    return order[np.append(True, rank[1:] > np.maximum.accumulate(rank)[:-1])]
