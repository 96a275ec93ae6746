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

    def __add__(self, other: DemandHistogram) -> DemandHistogram:
        return DemandHistogram(self.demand + other.demand, self.users + other.users)

    def __sub__(self, other: DemandHistogram) -> DemandHistogram:
        return DemandHistogram(
            (self.demand - other.demand).clip(0), max(0.0, self.users - other.users)
        )

    def resized(self, users: float) -> DemandHistogram:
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
    # Both are [offers, users still climbing], from where each stands. This way round is faster.
    extra_costs = np.ascontiguousarray(np.broadcast_to(costs, gains.shape).T, np.float64)
    extra_gains = np.ascontiguousarray(gains.T)
    extra_gains = extra_gains - (extra_gains * (extra_costs == 0)).max(0, initial=0)
    while extra_gains.size:
        rates = extra_gains / np.where(extra_costs > 0, extra_costs, np.inf)
        rate = rates.max(0)
        climbs = np.flatnonzero(rate > 0)
        rate = rate.take(climbs)
        extra_costs = extra_costs.take(climbs, 1)
        step = np.where(rates.take(climbs, 1) == rate, extra_costs, 0).max(0)
        depth = np.log(top / rate) / BIN_WIDTH
        demand += np.bincount(depth.clip(0, BINS - 1).astype(np.intp), step, BINS)
        extra_gains = extra_gains.take(climbs, 1) - rate * step
        extra_costs -= step
    return DemandHistogram(demand, len(gains))


def users_to_come(planned: float, arrivals: int, seconds_open: float, seconds_left: float) -> float:
    """Between the `planned` rest and the pace of `arrivals`, trusted more with time."""
    elapsed = max(seconds_open, 0) / max(seconds_open + seconds_left, 1e-9)
    trust = elapsed**2 / (elapsed**2 + PACE_TRUSTED_AFTER**2)
    by_pace = arrivals * max(seconds_left, 0) / seconds_open if seconds_open > 0 else 0.0
    return (1 - trust) * planned + trust * by_pace
