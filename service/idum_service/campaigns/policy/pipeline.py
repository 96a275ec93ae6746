"""The one rule that decides for a campaign's users, whether they come one by one or in a file.

It reads and changes a `Campaign` in memory and nothing else. The ledger makes the result durable.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from idum.allocation.offer_values import OfferValues, face_costs
from idum.arrays import Floats
from idum_service.campaigns import demand
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.demand import DemandHistogram

STEP_USERS, LAST_STEP_USERS = 1_000, 10
"""A batch is priced again after so many users: fewer near the end, where errors would stay."""
FORECAST_SHARE, FORECAST_USERS = 0.03, 1_000
"""The forecast remembers about this share of the audience, and at least this many users."""
TURNED_AWAY = ("price", "budget")
"""The reasons that mean that an offer was worth making, but there was no money for it."""


class Answer(NamedTuple):
    offer: str | None
    cost: int
    uplift: float | None
    reason: str


class Choice(NamedTuple):
    answer: Answer
    chances: str
    """The user's chance of each offer, as JSON."""
    intended: str | None
    """The offer that the policy chose, whatever the hold-out and exploration then did."""


@dataclass(frozen=True)
class Mailing:
    """A file that is decided in chunks. Its price allows for all of it, in whatever order it is."""

    whole: DemandHistogram
    """Its users who had no decision."""
    ahead: DemandHistogram
    """Those of them who are still to be decided, this chunk's included."""
    waiting: DemandHistogram
    """Its users who are still to be considered again, this chunk's included."""


def choose(
    campaign: Campaign,
    keys: Sequence[bytes],
    worth: OfferValues,
    now: float,
    mailing: Mailing | None = None,
    live: bool = True,
) -> list[Choice]:
    """For users who have no decision. `live` users show the pace."""
    draws = draws_for(campaign, keys)
    crowd = campaign.crowd(worth.gains)
    ahead = mailing.ahead if mailing else crowd
    waiting = mailing.waiting if mailing else demand.NOBODY
    memory = max(FORECAST_USERS, FORECAST_SHARE * campaign.terms.audience)
    forecast = campaign.forecast + (mailing.whole.resized(len(keys)) if mailing else crowd)
    campaign.forecast = forecast = forecast.resized(min(forecast.users, memory))

    chosen: dict[int, Choice] = {}
    order = np.argsort(draws[:, 3], kind="stable")  # So that the request's order does not matter.
    while len(order):
        unseen = max(0.0, campaign.users_to_come(now, live) - ahead.users)
        to_come = ahead + forecast.resized(unseen)
        size = step_size(to_come)
        users, order = order[:size], order[size:]
        step = worth[users]
        choices = _step(campaign, step, draws[users], to_come, waiting, campaign.left(now))
        chosen.update(zip(users.tolist(), choices, strict=True))
        campaign.state.decided += len(users)
        campaign.state.arrivals += len(users) * live
        if len(order):
            ahead -= campaign.crowd(step.gains)
    return [chosen[user] for user in range(len(keys))]


def draws_for(campaign: Campaign, keys: Sequence[bytes], purpose: bytes = b"") -> Floats:
    """[users, 4], uniform on 0 to 1: for the slice, the explored arm, the price and the turn."""
    salt = campaign.state.salt
    digests = [hashlib.blake2b(k, digest_size=16, salt=salt, person=purpose).digest() for k in keys]
    return np.frombuffer(b"".join(digests), "<u4").reshape(-1, 4) / 2**32


def step_size(to_come: DemandHistogram) -> int:
    return int(min(STEP_USERS, max(LAST_STEP_USERS, to_come.users / 3)))


def net_gains(
    campaign: Campaign,
    worth: OfferValues,
    luck: Floats,
    to_come: DemandHistogram,
    waiting: DemandHistogram,
    left: int,
) -> Floats:
    """[users, 1 + offers]: each arm's gain, less its cost at the price of the money `left`.

    That money is for new users `to_come`, and those `waiting` to be considered again.
    """
    terms = campaign.terms
    explore, exploring = _exploration(campaign, to_come, left)
    served = max(1 - terms.holdout - explore, 1e-9)
    wanted = to_come.demand
    if waiting.users:  # None of them is explored.
        wanted = wanted + waiting.demand * (1 - terms.holdout) / served
    prices = demand.prices(wanted, (left - exploring) / served, campaign.state.top, luck)
    net = np.zeros((len(prices), 1 + len(terms.offers)))
    net[:, 1:] = worth.gains - prices[:, None] * face_costs(terms.offers)
    return net


def _exploration(campaign: Campaign, to_come: DemandHistogram, left: int) -> tuple[float, float]:
    """Its share of the users to come, and what that will cost.

    It thins out, rather than stopping half-way, where its share of the budget is small.
    """
    terms = campaign.terms
    mean_cost = int(face_costs(terms.offers).sum()) / (1 + len(terms.offers))
    at_full_rate = terms.explore * to_come.users * mean_cost
    cost = min(at_full_rate, max(0, min(_left_to_explore(campaign), left)))
    return float(terms.explore * cost / at_full_rate if at_full_rate else terms.explore), cost


def _left_to_explore(campaign: Campaign) -> int:
    return int(campaign.terms.explore_budget * campaign.budget) - campaign.state.explored


def _step(
    campaign: Campaign,
    worth: OfferValues,
    draws: Floats,
    to_come: DemandHistogram,
    waiting: DemandHistogram,
    left: int,
) -> list[Choice]:
    """Decide in turn.

    Each user's chances are those that held at their turn, given the money left.
    """
    terms, state = campaign.terms, campaign.state
    names, costs = (None, *terms.offers), np.append(0, face_costs(terms.offers))
    explore_left = _left_to_explore(campaign)
    explore, _ = _exploration(campaign, to_come, left)
    net = net_gains(campaign, worth, draws[:, 2], to_come, waiting, left)

    choices, dearest, cost_of = [], int(costs.max()), costs.tolist()
    users = zip(
        net.argmax(1).tolist(), draws.tolist(), worth.uplift.tolist(), worth.ruled_out, strict=True
    )
    for user, (best, (slice_draw, arm_draw, *_), uplifts, ruled_out) in enumerate(users):
        if cost_of[best] > left:
            best = int(np.where(costs <= left, net[user], 0).argmax())
        rate = explore if min(left, explore_left) >= dearest else 0.0
        if slice_draw < terms.holdout:
            arm, reason = 0, "holdout"
            state.held_out += 1
        elif slice_draw >= 1 - rate:
            arm, reason = int(arm_draw * len(names)), "explore"
            explore_left -= cost_of[arm]
            state.explored += cost_of[arm]
        elif best or ruled_out:
            arm, reason = best, ruled_out or "selected"
        else:
            affordable = left >= dearest or (worth.gains[user] > 0)[costs[1:] <= left].any()
            arm, reason = 0, "price" if affordable else "budget"
            state.turned_away += 1
        left -= cost_of[arm]
        if (name := names[arm]) is not None:
            campaign.debit(name, cost_of[arm])
        answer = Answer(name, cost_of[arm], uplifts[arm - 1] if arm else None, reason)
        choices.append(Choice(answer, chances_of(names, best, terms.holdout, rate), names[best]))
    return choices


@lru_cache(maxsize=1_024)
def chances_of(names: tuple[str | None, ...], best: int, holdout: float, explore: float) -> str:
    """Control's chance is what the offers leave."""
    chances = {
        name: explore / len(names) + (arm == best) * (1 - holdout - explore)
        for arm, name in enumerate(names)
        if arm
    }
    return json.dumps(chances, separators=(",", ":"))
