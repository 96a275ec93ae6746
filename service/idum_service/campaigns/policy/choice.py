"""The fourth step: how often each arm is a user's best, over their scenarios, at the price."""

from dataclasses import dataclass

import numpy as np

from idum.arrays import Floats, Integers
from idum_service.campaigns.policy.eligibility import Options
from idum_service.campaigns.policy.pricing import Price

MARGIN_PARTS = 4
"""Where the money runs out, a scenario is served in so many parts, so that no chance is tiny."""


@dataclass(slots=True)
class Choices:
    """Arm 0 is control, and the others are 1 more than the offer's index."""

    tickets: Integers
    """[users, arms]: outside the hold-out, an arm's chance is its share of the user's tickets."""
    best: Integers
    """[users]: the arm that they would get if nothing were to be learnt."""


def choices(options: Options, price: Price, margin: Floats, left: float = np.inf) -> Choices:
    """Among the offers that cost at most `left`.

    A user gets the price `below` in the share `price.served` of their tickets. Their `margin`,
    which is uniform on 0 to 1, rounds that share up or down to whole parts.
    """
    parts = MARGIN_PARTS if options.belief else 1
    served = np.ceil(parts * price.served - margin).astype(np.int64)[:, None]
    barred = np.where(options.costs > left, np.inf, 0.0)
    low = price.below * options.costs + barred
    high = price.above * options.costs + barred
    best = _wins(options.gains[:, None], np.where(served, low, high))
    if not options.belief:
        return Choices(best, best.argmax(1))
    gains = options.belief.gains()
    tickets = served * _wins(gains, low) + (parts - served) * _wins(gains, high)
    return Choices(tickets, best.argmax(1))


def expected_shares(options: Options, price: Price) -> tuple[Floats, Floats]:
    """[users, offers], twice: each offer's chance, and the part of it that is not to explore."""
    sure = options.gains[:, None]
    gains = options.belief.gains() if options.belief else sure
    chances = np.zeros(options.gains.shape)
    selected = np.zeros(options.gains.shape)
    for rate, share in ((price.below, price.served), (price.above, 1 - price.served)):
        charges = rate * options.costs.astype(np.float64)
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
