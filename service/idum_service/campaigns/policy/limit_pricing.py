"""The third step, for a campaign with limits: a price for the budget and one for each limit.

One histogram cannot price limits that overlap. So these prices solve the linear programme for a
sample of the users to come, with what is left of every limit. That takes milliseconds, so a list of
prices is kept until a small share of those users has come, and is then planned again.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from idum.allocation.limit_prices import limit_prices
from idum.allocation.limits import Scopes
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.policy import rhythm
from idum_service.campaigns.policy.outlook import Outlook
from idum_service.campaigns.policy.randomisation import plan_exploration
from idum_service.campaigns.sample import Sample
from idum_service.campaigns.state import PriceList

RecentUsers = Callable[[int], Sample]
"""Gives at most so many of the users who were decided last."""
FEWEST_ROWS = 30
"""With fewer, only the budget is priced, by its histogram."""
FORECAST_ROWS, KNOWN_ROWS = 8_000, 20_000
"""The most that stand for the users who are yet unseen, and for those of a file."""
LIFE, SHORTEST_LIFE = 0.04, 10
"""A list lasts for this share of the users to come, or of a period; and for so many users."""
LONGEST_LIVE_LIFE = 2_000


@dataclass(frozen=True)
class Coming:
    """What is known of the users to come."""

    known: Sample
    """Those of the request or file whose turn has not been yet."""
    alike: Sample
    """The rest of the audience is taken to be like these, and like the `recent` users."""
    recent: RecentUsers
    live: bool
    again: bool
    """The known users have been decided before, so they are not among the audience to come."""


def is_due(campaign: Campaign, date: float) -> bool:
    prices = campaign.state.price_list
    return not prices or campaign.state.decided >= prices.until_decided or date >= prices.until


def plan_prices(
    campaign: Campaign, coming: Coming, outlook: Outlook, date: float
) -> PriceList | None:
    """None until enough users have been seen."""
    state = campaign.state
    known = coming.known
    to_come = campaign.users_to_come(date, coming.live)
    unseen = max(0.0, to_come - known.users * (not coming.again))
    forecast = coming.alike.thinned(FORECAST_ROWS)
    wanted = min(FORECAST_ROWS, max(1_000, round(4 * unseen))) - len(forecast)
    if unseen and wanted > 0:
        forecast = Sample.joined([forecast, coming.recent(wanted)])
    if unseen and len(forecast) < FEWEST_ROWS:
        return None

    # The unseen are cut where a period ends. After it, its limit has the later periods' capacity.
    accounts = campaign.accounts
    limits = campaign.terms.limits
    renewed = [index for index, limit in enumerate(limits) if limit.per]
    spans = [rhythm.span(campaign, limits[i], date, known.users, unseen) for i in renewed]
    cuts = sorted({0.0, unseen, *(span.users for span in spans)})
    parts = [_columns(known, renewed, [False] * len(spans))]
    for start, end in pairwise(cuts):
        later = [start >= span.users for span in spans]
        parts.append(_columns(forecast.resized(end - start), renewed, later))
    sample = Sample.joined(parts)

    columns = [*range(len(limits)), *renewed]
    scopes = Scopes(accounts.scopes.covers[columns], accounts.scopes.counts[columns]).after_budget()
    afresh = [limits[i].capacity * span.periods for i, span in zip(renewed, spans, strict=True)]
    exploration = plan_exploration(outlook)
    rooms = [outlook.left - exploration.cost, *accounts.rooms(date, state.liability), *afresh]
    served = max(1 - campaign.terms.holdout - exploration.share, 1e-9)
    start_from = np.array(state.price_list.prices) if state.price_list else None
    prices = limit_prices(
        sample.gains,
        sample.costs,
        sample.within,
        scopes,
        np.array(rooms, np.float64),
        served * sample.weights,
        start_from,
    )

    soonest = known.users + min([unseen, *(span.users for span in spans)])
    # Early on, the sample grows fast.
    users = min(LIFE * soonest, max(known.users, min(len(forecast) / 2, LONGEST_LIVE_LIFE)))
    until = min([math.inf, *(min(span.end, date + LIFE * span.seconds) for span in spans)])
    until_decided = state.decided + max(SHORTEST_LIFE, round(users))
    return PriceList(prices.tolist(), until_decided, min(until, date + 86_400))


def _columns(sample: Sample, renewed: list[int], later: list[bool]) -> Sample:
    """With the budget before the limits, and after them the later periods of those `renewed`."""
    within = sample.within.copy()
    afresh = within[:, renewed] & np.array(later, bool)
    within[:, renewed] ^= afresh
    return replace(sample, within=np.hstack([np.ones((len(sample), 1), bool), within, afresh]))
