"""The shadow price of each of several limits: the dual of the linear relaxation.

At given prices each user takes the offer with the best gain net of its tolls, or none. The dual is
the sum of those net gains plus the price of all capacity. It is convex but has kinks, so each
user's best choice is softened to a softmax (Nesterov, 2005), the smooth dual is minimised by
Newton's method with the prices kept at or above 0, and the softmax's temperature is lowered until
the soft choices and the hard ones agree. A step is linear in the users.
"""

from dataclasses import dataclass

import numpy as np

from idum.allocation.limits import Scopes
from idum.arrays import Flags, Floats, Integers

HOT, WARM, COLDEST = 0.3, 0.01, 1e-9
"""Temperatures, as shares of a user's gain: to start from nothing, from `start`, and the last."""
COOLING = 5.0
STEPS, WARM_STEPS = 60, 8
"""The most at one temperature; and the most before a `start` is given up as stale."""


def limit_prices(
    gains: Floats,
    costs: Integers | Floats,
    within: Flags,
    scopes: Scopes,
    capacities: Floats | Integers,
    weights: Floats | None = None,
    start: Floats | None = None,
    precision: float = 0.005,
) -> Floats:
    """[limits]: the gain that one more unit of each limit would bring.

    `gains` and `costs` are [users, offers], and an offer with no gain is not made. A row stands for
    `weights` users. `start` is an earlier answer, to save time. Users who choose by these prices
    fill each limit that binds to within `precision` and two users, unless they are tied. A limit
    with no capacity gets a price at which nobody uses it.
    """
    capacities = np.asarray(capacities, np.float64)
    weights = np.ones(len(gains)) if weights is None else weights
    # From here on, users are the last axis.
    worth = np.ascontiguousarray(gains.T * (weights > 0), np.float64)
    cost = np.ascontiguousarray(np.broadcast_to(costs, gains.shape).T, np.float64)
    inside = np.ascontiguousarray(within.T)

    prices = np.zeros(len(capacities))
    shut = np.zeros(worth.shape, bool)
    for limit in np.flatnonzero(capacities <= 0):
        taken = (1.0 if scopes.counts[limit] else cost) * (worth > 0) * inside[limit]
        taken *= scopes.covers[limit, :, None]
        uses = taken > 0
        prices[limit] = 2 * (worth[uses] / taken[uses]).max(initial=0)
        shut |= uses
    offered = (worth > 0) & ~shut
    scarce = np.flatnonzero((capacities > 0) & (capacities < np.inf))
    users = np.flatnonzero(offered.any(0))
    if len(users) and len(scarce):
        dual = _Dual(
            (worth * offered).take(users, 1),
            (cost * offered).take(users, 1),
            inside[scarce].take(users, 1).astype(np.float64),
            Scopes(scopes.covers[scarce], scopes.counts[scarce]),
            capacities[scarce],
            weights[users],
        )
        prices[scarce] = dual.minimum(None if start is None else start[scarce], precision)
    return prices


@dataclass(frozen=True, slots=True)
class _SoftChoice:
    """What users choose at some prices and a temperature."""

    prices: Floats
    net: Floats
    """[1 + offers, users]: gain less tolls, below the user's best. Row 0 is no offer."""
    shares: Floats
    bound: float
    """The dual."""
    smooth: float
    """The smooth dual."""


class _Dual:
    def __init__(
        self,
        gains: Floats,
        costs: Floats,
        within: Floats,
        scopes: Scopes,
        capacities: Floats,
        weights: Floats,
    ) -> None:
        """Users are the last axis. An offer that is not made has no gain and no cost."""
        self.gains = np.where(gains > 0, gains, -np.inf)
        self.costs = costs
        self.within = within
        self.capacities = capacities
        self.weights = weights
        self.by_count = (scopes.covers & scopes.counts[:, None]).astype(np.float64)
        self.by_cost = (scopes.covers & ~scopes.counts[:, None]).astype(np.float64)
        best = gains.max(0)
        self.scale = best + 0.1 * np.median(best)
        offered = (gains > 0).astype(np.float64)
        demand = self.use(offered)
        takers = self._total(offered, offered * (costs > 0))
        self.one_user = demand / takers.clip(1e-300) * float(weights.mean())
        self.usual_price = self._total(gains, gains * (costs > 0)) / demand.clip(1e-300)

    def _total(self, counted: Floats, spent: Floats) -> Floats:
        """[limits]: the sum over its users and offers of one or the other, as the limit counts."""
        sums = self.within @ (np.concatenate([counted, spent]) * self.weights).T
        return (sums * np.hstack([self.by_count, self.by_cost])).sum(1)

    def use(self, shares: Floats) -> Floats:
        return self._total(shares, shares * self.costs)

    def choose(self, prices: Floats, temperature: float) -> _SoftChoice:
        net = np.zeros((1 + len(self.gains), len(self.weights)))
        net[1:] = self.gains - (self.by_count.T * prices) @ self.within
        net[1:] -= (self.by_cost.T * prices) @ self.within * self.costs
        best = net.max(0)
        net -= best
        heat = temperature * self.scale
        shares = np.exp(np.maximum(net / heat, -60))
        total = shares.sum(0)
        shares /= total
        bound = float(best @ self.weights + prices @ self.capacities)
        smooth = bound + float(heat * np.log(total) @ self.weights)
        return _SoftChoice(prices, net, shares, bound, smooth)

    def minimum(self, start: Floats | None, precision: float) -> Floats:
        met = False
        if start is not None:
            temperature = WARM
            start = np.where(self.usual_price > 0, np.nan_to_num(start, posinf=0).clip(0), 0)
            choice, met = self._descend(start, temperature, precision, WARM_STEPS)
        if not met:
            temperature = HOT
            choice, _ = self._descend(np.zeros(len(self.capacities)), HOT, precision, STEPS)
        while temperature > COLDEST and not self._decided(choice, precision):
            temperature /= COOLING
            choice, _ = self._descend(choice.prices, temperature, precision, STEPS)
        return choice.prices

    def _decided(self, choice: _SoftChoice, precision: float) -> bool:
        """Whether softness no longer matters, to the gain or to any limit."""
        lost = -(choice.shares * choice.net.clip(-choice.bound)).sum(0) @ self.weights
        if lost > precision * choice.bound / 5:
            return False
        moved = self.use((choice.net[1:] == 0) - choice.shares[1:])
        return bool((abs(moved) <= precision * self.capacities / 2 + 2 * self.one_user).all())

    def _descend(
        self, prices: Floats, temperature: float, precision: float, steps: int
    ) -> tuple[_SoftChoice, bool]:
        """The smooth dual's minimum, and whether it was reached."""
        choice = self.choose(prices, temperature)
        reach = 20 * temperature
        tolerance = max(precision / 2, temperature / 10) * self.capacities
        for _ in range(steps):
            spare = self.capacities - self.use(choice.shares[1:])
            free = (choice.prices > 0) | (spare < 0)
            if (abs(spare) <= tolerance)[free].all():
                return choice, True
            # Where nobody is undecided there is no curvature, and this keeps a step within reach.
            damping = abs(spare[free]) / (reach * (choice.prices + self.usual_price)[free] + 1e-300)
            curvature = self._curvature(choice, temperature, free) + np.diag(damping)
            step = np.zeros(len(prices))
            step[free] = _newton_step(curvature, spare[free], choice.prices[free])
            for length in 0.25 ** np.arange(16):
                tried = self.choose((choice.prices + length * step).clip(0), temperature)
                rounding = 1e-14 * choice.smooth
                if tried.smooth <= choice.smooth + 0.1 * length * (spare @ step) + rounding:
                    break
            else:
                break
            choice = tried
            reach = min(reach * 4, 1e6) if length == 1 else max(reach * length, temperature / 100)
        return choice, False

    def _curvature(self, choice: _SoftChoice, temperature: float, limits: Flags) -> Floats:
        """The covariance of what each undecided user takes of the limits, over their heat."""
        torn = np.flatnonzero(choice.shares.max(0) < 1 - 1e-6)
        shares = choice.shares.take(torn, 1)
        costs = self.costs.take(torn, 1)
        by_count, by_cost = self.by_count[limits], self.by_cost[limits]
        within = self.within.take(torn, 1)[limits]
        within *= np.sqrt(self.weights[torn] / (temperature * self.scale[torn]))
        mean = by_count @ shares[1:] + by_cost @ (shares[1:] * costs)
        curvature = np.zeros((len(within), len(within)))
        for row, share in enumerate(shares):
            taken = by_count[:, row - 1, None] + by_cost[:, row - 1, None] * costs[row - 1]
            apart = ((taken if row else 0) - mean) * within * np.sqrt(share)
            curvature += apart @ apart.T
        return curvature


def _newton_step(curvature: Floats, slope: Floats, prices: Floats) -> Floats:
    """Down the quadratic model. A price that reaches 0 stays there, and the others go on."""
    unit = 1 / np.sqrt(curvature.diagonal().clip(1e-300))
    curvature = curvature * unit * unit[:, None] + 1e-10 * np.eye(len(unit))
    slope = slope * unit
    floor = -prices / unit
    step = np.zeros(len(unit))
    moving = np.arange(len(unit))
    while len(moving):
        way = -np.linalg.solve(curvature[moving][:, moving], (slope + curvature @ step)[moving])
        room = (step - floor)[moving]
        length = np.divide(room, -way, out=np.ones(len(way)), where=room < -way)
        step[moving] += length.min() * way
        if length.min() == 1:
            break
        stopped = length == length.min()
        step[moving[stopped]] = floor[moving[stopped]]
        moving = moving[~stopped]
    return np.where(step <= floor, -prices, step * unit)
