"""The third step: the shadow price of the budget.

The price is the least gain for each unit of money that an offer must bring. It is where the demand
of the users still to come, best bins first, meets the money that is left. It is planned again for
every round of users, so an error in one plan is corrected by the next.
"""

import math
from typing import NamedTuple

from idum.arrays import Floats
from idum_service.campaigns.demand import BIN_WIDTH, BINS
from idum_service.campaigns.policy.outlook import Outlook
from idum_service.campaigns.policy.randomisation import Exploration

PROHIBITIVE = 1e200


class Price(NamedTuple):
    """The edges of the bin of demand where the money runs out, and the share of it `served`."""

    below: float
    above: float
    served: float


def plan_price(outlook: Outlook, exploration: Exploration) -> Price:
    """For the users who are neither held out nor explored uniformly, and the money left to them."""
    if outlook.prices:
        return Price(outlook.prices[0], outlook.prices[0], 1.0)
    holdout = outlook.terms.holdout
    served = max(1 - holdout - exploration.share, 1e-9)
    demand = outlook.to_come.demand
    if outlook.waiting.users:  # None of them is explored.
        demand = demand + outlook.waiting.demand * (1 - holdout) / served
    return price_for(demand, (outlook.left - exploration.cost) / served, outlook.top)


def price_for(demand: Floats, money: float, top: float) -> Price:
    """The price at which `demand` [bins] uses up the `money`."""
    wanted = demand.cumsum()
    last = int(wanted.searchsorted(money, "right"))
    if last == BINS:
        return Price(0.0, 0.0, 1.0)
    above = top * math.exp(-last * BIN_WIDTH) if last else PROHIBITIVE
    below = top * math.exp(-(last + 1) * BIN_WIDTH) if last < BINS - 1 else 0.0
    return Price(below, above, max(0.0, 1 - (wanted[last] - money) / demand[last]))
