"""The last step: give each user their arm in turn, so that the money is never overdrawn."""

import numpy as np

from idum.arrays import Floats
from idum_service.campaigns.decision import Decision
from idum_service.campaigns.policy.eligibility import Options
from idum_service.campaigns.policy.outlook import Outlook
from idum_service.campaigns.policy.randomisation import Lots, chances


def debit(options: Options, lots: Lots, net_gains: Floats, outlook: Outlook) -> list[Decision]:
    """The intended arm is the best by `net_gains` [users, 1 + offers] that can still be paid for.

    A user is explored only while any of their arms could be paid for. So the chances that are
    logged are exactly those that held at the user's turn.
    """
    offers = tuple(outlook.terms.offers)
    names = (None, *offers)
    left = outlook.left
    left_to_explore = outlook.left_to_explore
    costs = options.costs.tolist()
    decisions = []
    for user, best in enumerate(net_gains.argmax(1).tolist()):
        dearest = max(costs[user])
        if best and costs[user][best - 1] > left:
            best = int(np.where(np.array([0, *costs[user]]) <= left, net_gains[user], 0).argmax())
        explores = dearest <= left and dearest <= left_to_explore
        if explores and (explored := lots.explored_arm[user]) is not None:
            intended = explored
            reason = "explore"
        else:
            intended = best
            reason = options.ruled_out[user] or ("selected" if best else "price")
            if reason == "price" and dearest > left and not _can_pay(options, user, left):
                reason = "budget"
        arm = intended
        if lots.held_out[user]:
            arm = 0
            reason = "holdout"
        cost = costs[user][arm - 1] if arm else 0
        left -= cost
        if reason == "explore":
            left_to_explore -= cost
        uplift = options.uplift.item(user, intended - 1) if intended else None
        logged = chances(offers, best, lots.designs[user], explores)
        baseline = options.baseline.item(user)
        decisions.append(
            Decision(names[arm], cost, uplift, reason, logged, names[intended], baseline)
        )
    return decisions


def _can_pay(options: Options, user: int, left: int) -> bool:
    """Whether the money would do for any offer that is worth making to this user."""
    return bool(((options.gains[user] > 0) & (options.costs[user] <= left)).any())
