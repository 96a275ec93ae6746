"""A second chance, on request, for users who were turned away for want of money.

The caller chooses whom to ask for, and knows who was turned away, so these users are not a random
sample of anything. They are an experiment of their own: of those for whom there is now money, the
hold-out's share is drawn again and gets nothing, and the chances logged are those of that draw.
They all stay outside the campaign's hold-out, so the readout compares the same two groups.
"""

from collections.abc import Sequence

import numpy as np

from idum.allocation.offer_values import OfferValues, face_costs
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.policy.pipeline import (
    Answer,
    Choice,
    Mailing,
    chances_of,
    draws_for,
    net_gains,
    step_size,
)


def choose_again(
    campaign: Campaign,
    keys: Sequence[bytes],
    worth: OfferValues,
    now: float,
    mailing: Mailing,
    live: bool,
) -> dict[int, Choice]:
    """By place in `keys`. Users for whom there is still no money are left as they are."""
    terms, state = campaign.terms, campaign.state
    names, costs = (None, *terms.offers), np.append(0, face_costs(terms.offers))
    draws = draws_for(campaign, keys, b"again")
    unseen = max(0.0, campaign.users_to_come(now, live) - mailing.ahead.users)
    newcomers = mailing.ahead + campaign.forecast.resized(unseen)

    chosen: dict[int, Choice] = {}
    waiting, order = mailing.waiting, np.argsort(draws[:, 3], kind="stable")
    while len(order):
        size = step_size(newcomers + waiting)
        users, order = order[:size], order[size:]
        step = worth[users]
        net = net_gains(campaign, step, draws[users, 2], newcomers, waiting, campaign.left(now))
        for user, gains in zip(users.tolist(), net, strict=True):
            best = int(np.where(costs <= campaign.left(now), gains, 0).argmax())
            if (offer := names[best]) is None:
                continue
            answer = Answer(None, 0, None, "explore")
            if draws[user, 0] >= terms.holdout:
                uplift = float(worth.uplift[user, best - 1])
                answer = Answer(offer, int(costs[best]), uplift, "selected")
                campaign.debit(offer, answer.cost)
            chosen[user] = Choice(answer, chances_of(names, best, terms.holdout, 0.0), None)
        waiting -= campaign.crowd(step.gains)
    state.turned_away -= len(chosen)
    state.reconsidered += len(chosen)
    return chosen


def chances_left(chances: dict[str, float], reason: str, holdout: float) -> dict[str, float]:
    """For a user whom the policy meant to get nothing, in a campaign that has reconsidered some.

    Those have left the group, so the rest's first chances no longer describe it. These do: the
    chances given the slice that the user fell in, which was settled before anything else.
    """
    if reason not in ("holdout", "explore"):
        return dict.fromkeys(chances, 0.0)
    explored = sum(chances.values()) * (1 + 1 / len(chances))  # Control is explored as often.
    return {offer: chance / (holdout + explored) for offer, chance in chances.items()}
