"""The fourth step: how often each arm is a user's best, over their scenarios, at the price."""

from dataclasses import dataclass

import numpy as np

from idum.arrays import Flags, Floats, Integers
from idum_service.campaigns.policy.eligibility import JITTER, Options
from idum_service.campaigns.policy.outlook import Outlook
from idum_service.campaigns.policy.pricing import Price
from idum_service.campaigns.policy.randomisation import Draws

MARGIN_PARTS = 4
"""Where the money runs out, a scenario is served in so many parts, so that no chance is tiny."""


@dataclass(slots=True)
class Choices:
    """Arm 0 is control, and the others are 1 more than the offer's index."""

    tickets: Integers
    """[users, arms]: outside the hold-out, an arm's chance is its share of the user's tickets."""
    best: Integers
    """[users]: the arm that they would get if nothing were to be learnt."""
    limited: Flags
    """[users]: a limit charges for an offer that the budget alone would allow."""


def limit_tolls(options: Options, draws: Draws, price: Price, outlook: Outlook) -> Floats | None:
    """[users, offers]: what the limits charge for each offer, beside the budget's price."""
    if not (outlook.prices and outlook.scopes) or options.within is None:
        return None
    prices = np.array(outlook.prices[1 : 1 + len(outlook.rooms)])
    tolls = outlook.scopes.tolls(prices, options.within, options.costs)
    return jittered(tolls, price, options, draws)


def jittered(tolls: Floats, price: Price, options: Options, draws: Draws) -> Floats:
    """Tolls that have the effect of the jitter on the gains, as in the sample that was priced."""
    budgets = price.below * options.costs
    return (tolls + budgets) / options.jitter(draws) - budgets


def choices(
    options: Options,
    price: Price,
    margin: Floats,
    left: float = np.inf,
    tolls: Floats | None = None,
) -> Choices:
    """Among the offers that cost at most `left`. An infinite toll shuts an offer out too.

    A user gets the price `below` in the share `price.served` of their tickets. Their `margin`,
    which is uniform on 0 to 1, rounds that share up or down to whole parts.
    """
    parts = MARGIN_PARTS if options.belief else 1
    served = np.ceil(parts * price.served - margin).astype(np.int64)[:, None]
    barred = np.where(options.costs > left, np.inf, 0.0)
    low = price.below * options.costs + barred
    high = price.above * options.costs + barred
    charges = np.where(served, low, high)
    limited = np.zeros(len(options), bool)
    if tolls is not None:  # A toll that is no more than the jitter is none.
        limited = ((options.gains > charges) & (tolls > 2 * JITTER * charges)).any(1)
        low, high, charges = low + tolls, high + tolls, charges + tolls
    best = _wins(options.gains[:, None], charges)
    if not options.belief:
        return Choices(best, best.argmax(1), limited)
    gains = options.belief.gains()
    tickets = served * _wins(gains, low)
    if price.served < 1:
        tickets += (parts - served) * _wins(gains, high)
    return Choices(tickets, best.argmax(1), limited)


def expected_shares(
    options: Options, price: Price, tolls: Floats | float = 0.0
) -> tuple[Floats, Floats]:
    """[users, offers], twice: each offer's chance, and the part of it that is not to explore."""
    sure = options.gains[:, None]
    gains = options.belief.gains() if options.belief else sure
    chances = np.zeros(options.gains.shape)
    selected = np.zeros(options.gains.shape)
    for rate, share in ((price.below, price.served), (price.above, 1 - price.served)):
        charges = rate * options.costs.astype(np.float64) + tolls
        won = share * _wins(gains, charges)[:, 1:] / gains.shape[1]
        chances += won
        selected += won * _wins(sure, charges)[:, 1:]
    return chances, selected


def _wins(gains: Floats, charges: Floats) -> Integers:
    """[users, arms]: in how many scenarios each arm has the most gain net of its charge.

    `gains` is [users, scenarios, offers], and `charges` [users, offers]. A tie goes to the cheaper.
    """
    users, scenarios, offers = gains.shape
    net = np.zeros((users, scenarios, 1 + offers))
    np.subtract(gains, charges[:, None], out=net[:, :, 1:])
    cells = net.argmax(2) + (1 + offers) * np.arange(users)[:, None]
    return np.bincount(cells.ravel(), minlength=users * (1 + offers)).reshape(users, 1 + offers)
