"""The last step: give each user their arm in turn, so that the money is never overdrawn."""

from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate
from math import isnan

from idum_service.campaigns.decision import Decision
from idum_service.campaigns.policy.choice import choices
from idum_service.campaigns.policy.eligibility import Options
from idum_service.campaigns.policy.outlook import Outlook
from idum_service.campaigns.policy.pricing import Price
from idum_service.campaigns.policy.randomisation import Draws, Lots, chances


def debit(
    options: Options, draws: Draws, lots: Lots, price: Price, outlook: Outlook
) -> list[Decision]:
    """The intended arm is drawn from the user's tickets, among the offers that can be paid for.

    A user is explored uniformly only while any of their arms could be paid for. So the chances
    that are logged are exactly those that held at the user's turn.
    """
    offers = tuple(outlook.terms.offers)
    names = (None, *offers)
    left = outlook.left
    left_to_explore = outlook.left_to_explore
    chosen = choices(options, price, draws.margin, left)
    rows = zip(
        chosen.tickets.tolist(),
        chosen.best.tolist(),
        options.costs.tolist(),
        draws.arm.tolist(),
        options.baseline.tolist(),
        strict=True,
    )
    decisions = []
    for user, (tickets, best, costs, draw, baseline) in enumerate(rows):
        dearest = max(costs)
        if dearest > left and _overdraws(tickets, costs, left):
            alone = slice(user, user + 1)
            again = choices(options[alone], price, draws.margin[alone], left)
            tickets, best = again.tickets[0].tolist(), again.best.item()
        explores = dearest <= left and dearest <= left_to_explore
        if explores and (explored := lots.explored_arm[user]) is not None:
            intended = explored
            reason = "explore"
        elif (intended := _drawn(tickets, draw)) != best:
            reason = "explore"
        else:
            reason = options.ruled_out[user] or ("selected" if best else "price")
            if reason == "price" and dearest > left and not _can_pay(options, user, left):
                reason = "budget"
        arm = intended
        if lots.held_out[user]:
            arm = 0
            reason = "holdout"
        cost = costs[arm - 1] if arm else 0
        left -= cost
        if reason == "explore":
            left_to_explore -= cost
        uplift = _known(options.uplift.item(user, intended - 1)) if intended else None
        logged = chances(offers, tuple(tickets), lots.designs[user], explores)
        decisions.append(
            Decision(names[arm], cost, uplift, reason, logged, names[intended], _known(baseline))
        )
    return decisions


def _overdraws(tickets: Sequence[int], costs: Sequence[int], left: int) -> bool:
    return any(held and cost > left for held, cost in zip(tickets[1:], costs, strict=True))


def _drawn(tickets: Sequence[int], draw: float) -> int:
    """The arm that holds the ticket which `draw`, uniform on 0 to 1, falls on."""
    ends = list(accumulate(tickets))
    return bisect(ends, draw * ends[-1])


def _known(prediction: float) -> float | None:
    return None if isnan(prediction) else prediction


def _can_pay(options: Options, user: int, left: int) -> bool:
    """Whether the money would do for any offer that is worth making to this user."""
    return bool(((options.gains[user] > 0) & (options.costs[user] <= left)).any())
