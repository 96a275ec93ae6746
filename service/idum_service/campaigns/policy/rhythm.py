"""How many users will come before a limit's period ends, and over how many periods the rest.

Shops are busier at some hours, so live users are counted by the part of the period in which they
come. A part that the campaign has not yet been through goes by the pace so far.
"""

import math
from typing import NamedTuple

import numpy as np

from idum.allocation.limits import Limit
from idum.arrays import Floats
from idum_service.campaigns.campaign import Campaign

PARTS = 24
PRIOR_SECONDS = 7 * 86_400
"""At first, the audience is taken to come over this time, or by `ends`."""
PRIOR_USERS, PRIOR_SHARE = 30, 0.005
"""That counts as the pace of so many users, or of this share of a period if that is less."""


class Span(NamedTuple):
    """The rest of a limit's present period."""

    end: float
    seconds: float
    """The length of a period."""
    users: float
    """Those of the unseen users who will come in it."""
    periods: float
    """How many more the others will come over."""


def count(campaign: Campaign, users: int, date: float) -> None:
    """Note live users."""
    state = campaign.state
    for seconds in {limit.per.total_seconds() for limit in campaign.terms.limits if limit.per}:
        state.first_arrival = state.first_arrival or date
        parts = state.rhythms.setdefault(f"{seconds:g}", [0] * PARTS)
        parts[int((date - campaign.origin) / seconds * PARTS) % PARTS] += users


def span(campaign: Campaign, limit: Limit, date: float, known: float, unseen: float) -> Span:
    """`known` users are at hand. A mailing has the period to itself, but for live users."""
    assert limit.per
    state = campaign.state
    seconds = limit.per.total_seconds()
    end = campaign.accounts.period_end(limit, campaign.accounts.period(limit, date))
    closes = campaign.terms.ends.timestamp() if campaign.terms.ends else None

    expected = np.zeros(PARTS)
    if counts := state.rhythms.get(f"{seconds:g}"):
        open_for = max(0.0, date - state.first_arrival)
        planned = campaign.terms.audience / max(closes - date if closes else PRIOR_SECONDS, 1)
        prior = min(PRIOR_USERS / planned, PRIOR_SHARE * seconds)
        pace = (sum(counts) + prior * planned) / (open_for + prior)
        lived = _lived(date, campaign.origin, seconds)
        lived -= _lived(state.first_arrival, campaign.origin, seconds)
        expected = (counts + (1 - lived).clip(0) * pace * seconds / PARTS) / lived.clip(1)
    until = min(end, closes or end)
    to_live = _lived(until, campaign.origin, seconds) - _lived(date, campaign.origin, seconds)
    users = min(unseen, float(expected @ to_live.clip(0)))

    if closes is None:
        return Span(end, seconds, users, (unseen - users) / max(float(expected.sum()) or known, 1))
    periods = math.ceil(max(0.0, closes - end) / seconds)
    return Span(end, seconds, users if periods else unseen, periods)


def _lived(date: float, origin: float, seconds: float) -> Floats:
    """[parts]: how many times each part of the period has gone by since the origin."""
    whole, part = divmod((date - origin) / seconds, 1)
    return whole + (part * PARTS - np.arange(PARTS)).clip(0, 1)
