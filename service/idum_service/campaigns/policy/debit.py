"""The last step: give each user their arm in turn, so that no budget or limit is overdrawn."""

from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate
from math import isnan

import numpy as np

from idum_service.campaigns.decision import BARRED, Decision
from idum_service.campaigns.policy.choice import Choices, choices, limit_tolls
from idum_service.campaigns.policy.eligibility import Options
from idum_service.campaigns.policy.headroom import Headroom
from idum_service.campaigns.policy.outlook import Outlook
from idum_service.campaigns.policy.pricing import Price
from idum_service.campaigns.policy.randomisation import Draws, Lots, chances


def debit(
    options: Options, draws: Draws, lots: Lots, price: Price, outlook: Outlook
) -> list[Decision]:
    """The intended arm is drawn from the user's tickets, among the offers that there is room for.

    A user is explored uniformly only while any of their arms could be paid for, and a draw of an
    offer that a rule forbids gives control. So the chances that are logged are exactly those that
    held at the user's turn.
    """
    offers = tuple(outlook.terms.offers)
    names = (None, *offers)
    room = Headroom(options, outlook)
    left_to_explore = outlook.left_to_explore
    tolls = limit_tolls(options, draws, price, outlook)

    def choose(users: slice) -> Choices:
        charged = None if tolls is None else tolls[users]
        if (shut := room.shut(users)) is not None:
            charged = np.where(shut, np.inf, 0.0 if charged is None else charged)
        return choices(options[users], price, draws.margin[users], room.left, charged)

    chosen = choose(slice(None))
    rows = zip(
        chosen.tickets.tolist(),
        chosen.best.tolist(),
        chosen.limited.tolist(),
        options.costs.tolist(),
        draws.arm.tolist(),
        options.baseline.tolist(),
        options.ruled_out.tolist(),
        strict=True,
    )
    has_rules = options.allowed is not None or options.within is not None
    decisions = []
    for user, (tickets, best, limited, costs, draw, baseline, ruled_out) in enumerate(rows):
        design = lots.designs[user]
        if ruled_out in BARRED:
            never = chances(offers, (1,) + (0,) * len(offers), design, False)
            decisions.append(Decision(None, 0, None, ruled_out, never, None, _known(baseline)))
            continue
        if room.overdrawn_by(user, tickets, costs):
            again = choose(slice(user, user + 1))
            tickets, best = again.tickets[0].tolist(), again.best.item()
            limited = again.limited.item()
        dearest = max(costs)
        explores = dearest <= room.left and dearest <= left_to_explore
        if explores and has_rules:
            is_open = [
                room.fits(user, offer, cost) and options.allows(user, offer)
                for offer, cost in enumerate(costs)
            ]
            design = design._replace(offers=tuple(np.multiply(design.offers, is_open).tolist()))
        if explores and (explored := lots.explored_arm[user]) is not None:
            intended = explored if explored and design.offers[explored - 1] else 0
            reason = "explore"
        elif (intended := _drawn(tickets, draw)) != best:
            reason = "explore"
        else:
            reason = ruled_out or ("selected" if best else "limit" if limited else "price")
            if reason == "price" and dearest > room.left and not _can_pay(options, user, room.left):
                reason = "budget"
        arm = intended
        if lots.held_out[user]:
            arm = 0
            reason = "holdout"
        cost = costs[arm - 1] if arm else 0
        if arm:
            room.take(user, arm - 1, cost)
        if reason == "explore":
            left_to_explore -= cost
        uplift = _known(options.uplift.item(user, intended - 1)) if intended else None
        logged = chances(offers, tuple(tickets), design, explores)
        decisions.append(
            Decision(names[arm], cost, uplift, reason, logged, names[intended], _known(baseline))
        )
    return decisions


def _drawn(tickets: Sequence[int], draw: float) -> int:
    """The arm that holds the ticket which `draw`, uniform on 0 to 1, falls on."""
    ends = list(accumulate(tickets))
    return bisect(ends, draw * ends[-1])


def _known(prediction: float) -> float | None:
    return None if isnan(prediction) else prediction


def _can_pay(options: Options, user: int, left: int) -> bool:
    """Whether the money would do for any offer that is worth making to this user."""
    return bool(((options.gains[user] > 0) & (options.costs[user] <= left)).any())
