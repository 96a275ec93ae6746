"""The money that users would take from a budget, by how much each unit of it would gain.

A user's offers form a ladder: the convex hull of gain against cost. Each step up it adds its extra
cost to the histogram's bin for its rate, which is the extra gain for each unit of that cost.
"""

from dataclasses import dataclass

import numpy as np

from idum.arrays import Floats, Integers

BINS = 512
BIN_WIDTH = 0.02
"""In logs, so that the bins span a factor of 28,000 below `top`. The end bins are open."""
HEADROOM = 10
"""How far `top` lies above the best rates of the model's held-out rows."""
PACE_TRUSTED_AFTER = 0.05
"""When this share of a campaign's time has passed, its pace counts as much as its `audience`."""


@dataclass(frozen=True)
class DemandHistogram:
    """Some users, and their demand."""

    demand: Floats
    """[bins], best first, in millionths."""
    users: float

    def __add__(self, other: "DemandHistogram") -> "DemandHistogram":
        return DemandHistogram(self.demand + other.demand, self.users + other.users)

    def __sub__(self, other: "DemandHistogram") -> "DemandHistogram":
        return DemandHistogram(
            (self.demand - other.demand).clip(0), max(0.0, self.users - other.users)
        )

    def resized(self, users: float) -> "DemandHistogram":
        """So many users, like these."""
        return DemandHistogram(self.demand * (users / self.users if self.users else 0.0), users)


NOBODY = DemandHistogram(np.zeros(BINS), 0)


def top_rate(gains: Floats, costs: Integers) -> float:
    """The best bin's edge, for users like these."""
    rates = (gains / costs.clip(1))[(gains > 0) & (costs > 0)]
    return HEADROOM * float(np.quantile(rates, 0.99)) if len(rates) else 1e-6


def histogram(gains: Floats, costs: Integers, top: float) -> DemandHistogram:
    """`gains` is [users, offers]. So is `costs`, or [offers] if they are the same for everyone."""
    demand = np.zeros(BINS)
    users = np.arange(len(gains))
    gain = (gains * (costs == 0)).max(1, initial=0)
    extra_costs = costs + np.zeros(gains.shape)
    for _ in range(gains.shape[1]):
        rates = (gains - gain[:, None]) / np.where(extra_costs > 0, extra_costs, np.inf)
        step = rates.argmax(1)
        rate = rates[users, step]
        climbs = rate > 0
        if not climbs.any():
            break
        extra_cost = extra_costs[users, step] * climbs
        depth = np.log(top / rate[climbs]) / BIN_WIDTH
        bins = np.minimum(np.maximum(depth, 0), BINS - 1).astype(np.intp)
        demand += np.bincount(bins, extra_cost[climbs], BINS)
        gain = np.where(climbs, gains[users, step], gain)
        extra_costs -= extra_cost[:, None]
    return DemandHistogram(demand, len(gains))


def users_to_come(planned: float, arrivals: int, seconds_open: float, seconds_left: float) -> float:
    """Between the `planned` rest and the pace of `arrivals`, trusted more with time."""
    elapsed = max(seconds_open, 0) / max(seconds_open + seconds_left, 1e-9)
    trust = elapsed**2 / (elapsed**2 + PACE_TRUSTED_AFTER**2)
    by_pace = arrivals * max(seconds_left, 0) / seconds_open if seconds_open > 0 else 0.0
    return (1 - trust) * planned + trust * by_pace
