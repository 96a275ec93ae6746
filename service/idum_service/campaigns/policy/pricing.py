"""The third step: the shadow price of the budget, and what each offer gains net of it.

The price is the least gain for each unit of money that an offer must bring. It is where the demand
of the users still to come, best bins first, meets the money that is left. It is planned again for
every round of users, so an error in one plan is corrected by the next.
"""

import math

import numpy as np

from idum.arrays import Floats
from idum_service.campaigns.demand import BIN_WIDTH, BINS
from idum_service.campaigns.policy.eligibility import Options
from idum_service.campaigns.policy.outlook import Outlook
from idum_service.campaigns.policy.randomisation import Exploration

PROHIBITIVE = 1e200


def net_gains(
    options: Options, margin: Floats, outlook: Outlook, exploration: Exploration
) -> Floats:
    """[users, 1 + offers]: gain - price * cost, for each arm. Control comes first, with 0."""
    holdout = outlook.terms.holdout
    served = max(1 - holdout - exploration.share, 1e-9)
    demand = outlook.to_come.demand
    if outlook.waiting.users:  # None of them is explored.
        demand = demand + outlook.waiting.demand * (1 - holdout) / served
    price = prices(demand, (outlook.left - exploration.cost) / served, outlook.top, margin)
    net = np.zeros((len(options), 1 + options.gains.shape[1]))
    net[:, 1:] = options.gains - price[:, None] * options.costs
    return net


def prices(demand: Floats, money: float, top: float, margin: Floats) -> Floats:
    """[users]: the price at which `demand` [bins] uses up the `money`.

    The bin where the money runs out is served in part: users with a low `margin`, which is uniform
    on 0 to 1, get its lower edge as their price, and the others its upper edge.
    """
    wanted = demand.cumsum()
    last = int(wanted.searchsorted(money, "right"))
    if last == BINS:
        return np.zeros(len(margin))
    served = 1 - (wanted[last] - money) / demand[last]
    above = top * math.exp(-last * BIN_WIDTH) if last else PROHIBITIVE
    below = top * math.exp(-(last + 1) * BIN_WIDTH) if last < BINS - 1 else 0.0
    return np.where(margin < served, below, above)
