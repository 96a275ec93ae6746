"""The price of the budget: the least gain for each unit of money that an offer must bring.

Demand is a histogram. Each user's steps up the ladder of offers (the convex hull of gain against
cost) add their extra cost to the bin of their gain for each unit of it. The price is where the
demand of the users still to come, best bins first, meets the money that is left. It is planned
again for every batch, so an error in one plan is corrected by the next.
"""

import math
from dataclasses import dataclass

import numpy as np

from idum.arrays import Floats, Integers

BINS = 512
BIN_WIDTH = 0.02
"""In logs, so that the bins span a factor of 28,000 below `top`. The end bins are open."""
HEADROOM = 10
PACE_TRUSTED_AFTER = 0.05
"""When this share of a campaign's time has passed, its pace counts as much as its `audience`."""


@dataclass(frozen=True)
class DemandHistogram:
    """Some users, and their demand."""

    demand: Floats
    users: float

    def __add__(self, other: "DemandHistogram") -> "DemandHistogram":
        return DemandHistogram(self.demand + other.demand, self.users + other.users)

    def __sub__(self, other: "DemandHistogram") -> "DemandHistogram":
        return DemandHistogram(
            (self.demand - other.demand).clip(0), max(0.0, self.users - other.users)
        )

    def resized(self, users: float) -> "DemandHistogram":
        return DemandHistogram(self.demand * (users / self.users if self.users else 0.0), users)


NOBODY = DemandHistogram(np.zeros(BINS), 0)


def top_rate(gains: Floats, costs: Integers) -> float:
    """The best bin's edge, for users like these."""
    rates = (gains / costs.clip(1))[(gains > 0) & (costs > 0)]
    return HEADROOM * float(np.quantile(rates, 0.99)) if len(rates) else 1e-6


def crowd_of(gains: Floats, costs: Integers, top: float) -> DemandHistogram:
    """`gains` is [users, offers], and `costs` [offers]."""
    demand, rows = np.zeros(BINS), np.arange(len(gains))
    gain, cost = (gains * (costs == 0)).max(1, initial=0), np.zeros(len(gains))
    for _ in costs:
        extra = costs - cost[:, None]
        rates = (gains - gain[:, None]) / np.where(extra > 0, extra, np.inf)
        step = rates.argmax(1)
        rate = rates[rows, step]
        climbs = rate > 0
        if not climbs.any():
            break
        bins = (np.log(top / rate[climbs]) / BIN_WIDTH).clip(0, BINS - 1).astype(np.intp)
        demand += np.bincount(bins, extra[rows, step][climbs], BINS)
        gain, cost = np.where(climbs, gains[rows, step], gain), np.where(climbs, costs[step], cost)
    return DemandHistogram(demand, len(gains))


def prices(demand: Floats, money: float, top: float, luck: Floats) -> Floats:
    """For each user. The bin where the money runs out is shared by `luck`, uniform on 0 to 1."""
    wanted = demand.cumsum()
    last = int(wanted.searchsorted(money, "right"))
    if last == BINS:
        return np.zeros(len(luck))
    served = 1 - (wanted[last] - money) / demand[last]
    above = top * math.exp(-last * BIN_WIDTH) if last else 1e200
    below = top * math.exp(-(last + 1) * BIN_WIDTH) if last < BINS - 1 else 0.0
    return np.where(luck < served, below, above)


def users_to_come(planned: float, arrivals: int, seconds_open: float, seconds_left: float) -> float:
    """`planned` is what is left of the audience.

    The pace of `arrivals` is trusted more with time.
    """
    elapsed = max(seconds_open, 0) / max(seconds_open + seconds_left, 1e-9)
    trust = elapsed**2 / (elapsed**2 + PACE_TRUSTED_AFTER**2)
    by_pace = arrivals * max(seconds_left, 0) / seconds_open if seconds_open > 0 else 0.0
    return (1 - trust) * planned + trust * by_pace
