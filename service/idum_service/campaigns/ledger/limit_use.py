"""What the limits need of the stored decisions: recent users, and a count from the start."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa

from idum.allocation.conditions import RecordFields
from idum.allocation.money import as_money
from idum.arrays import Flags
from idum.errors import Conflict
from idum_service.campaigns.accounts import packed, unpacked
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.ledger.reservations import has_lapsed
from idum_service.campaigns.ledger.storage import Ledger
from idum_service.campaigns.sample import Sample
from idum_service.campaigns.terms import Terms
from idum_service.database.tables import decisions

PAGE_ROWS = 20_000
_column = decisions.c


def recent_users(connection: sa.Connection, campaign: Campaign, most: int) -> Sample:
    """The last users decided, as far as that was under today's model and limits."""
    query = sa.select(_column.prospects, _column.within_limits).where(
        _column.campaign == campaign.id, _column.decided >= campaign.state.sampled_from
    )
    latest = connection.execute(query.order_by(_column.decided.desc()).limit(most)).all()
    width = -(-len(campaign.terms.limits) // 8)  # A clock that was ahead may let older rows in.
    rows = [row for row in latest if row[0] and len(row[1]) == width]
    within = unpacked([row[1] for row in rows], len(campaign.terms.limits))
    return Sample.unpacked([row[0] for row in rows], within, len(campaign.terms.offers))


def change_limits(
    ledger: Ledger, connection: sa.Connection, campaign: Campaign, old: Terms, now: float
) -> None:
    """Follow a change of the terms. A limit cannot be set below what is used of it."""
    new = campaign.terms
    if not (old.limits or new.limits):
        return
    campaign.state.price_list = None
    # A longer window revives coupons of periods that have been forgotten.
    revives = new.outcome_window > old.outcome_window and any(limit.per for limit in new.limits)
    if revives or (_scopes(old), old.starts) != (_scopes(new), new.starts):
        campaign.state.accounts = [{} for _ in new.limits]
        campaign.state.sampled_from = max([now, *campaign.state.clocks]) + 1e-3
        _recount(ledger, connection, campaign, old, now)
    for index, (limit, account) in enumerate(
        zip(new.limits, campaign.accounts.at(now), strict=True)
    ):
        if limit not in old.limits and account.used > limit.capacity:
            used = account.used if limit.budget is None else as_money(account.used)
            raise Conflict(f"limits[{index}] cannot be below the {used:,} that is used of it.")


def _scopes(terms: Terms) -> list[object]:
    return [(each.where, each.offer, each.per, each.budget is None) for each in terms.limits]


def _within(rows: Sequence[sa.Row[Any]], old: Terms, new: Terms) -> Flags:
    """[rows, new limits]. A deleted user's fields are gone, so they meet any new condition."""
    fields = [{"id": row.user_id} | msgspec.json.decode(row.features or "{}") for row in rows]
    erased = np.array([[row.features is None] for row in rows])
    within = new.standing(RecordFields(fields)).within | erased
    before = unpacked([row.within_limits or b"" for row in rows], len(old.limits))
    conditions = [limit.where for limit in old.limits]
    for index, limit in enumerate(new.limits):
        if limit.where in conditions:
            within[:, index] = before[:, conditions.index(limit.where)]
    return within


def _recount(
    ledger: Ledger, connection: sa.Connection, campaign: Campaign, old: Terms, now: float
) -> None:
    """Of every offer made."""
    terms = campaign.terms
    accounts = campaign.accounts
    read = ("serial", "user_id", "features", "offer", "decided", "cost", "charged", "within_limits")
    query = sa.select(*_column[read]).where(
        _column.campaign + 0 == campaign.id, _column.offer.is_not(None)
    )
    coupons = terms.charged("on_redemption")
    outstanding = 0
    after = 0
    page = query.order_by("serial").limit(PAGE_ROWS)
    while rows := connection.execute(page.where(_column.serial > after)).all():
        after = rows[-1].serial
        within = packed(_within(rows, old, terms))
        for row, bits in zip(rows, within, strict=True):
            is_out = row.offer in coupons and not row.charged
            to_pay = row.cost if is_out and not has_lapsed(campaign, row.decided, now) else 0
            accounts.issue(bits, row.offer, row.decided, row.charged, to_pay)
            outstanding += to_pay
        changes = [(bits, None, row.serial) for row, bits in zip(rows, within, strict=True)]
        ledger.update_rows(connection, decisions, ("within_limits", "prospects"), list(changes))
    accounts.follow_forecast(campaign.state.liability.to_pay / (outstanding or 1))
