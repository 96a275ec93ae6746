"""What an offer that is charged on conversion costs, from its issue until its fate is known.

Its full cost is reserved when it is issued, and paid once a conversion is reported, however late.
It is released only by a report, made after its window has closed, that there was no conversion.
Time alone releases nothing. Until a second call's clock agrees that the window has closed, the
money stays out of reach of any call whose clock does not.
"""

import sqlalchemy as sa

from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.ledger.rows import ChargeRow
from idum_service.database.tables import decisions

_charge = decisions.update().where(decisions.c.serial == sa.bindparam("row"))


def settle(campaign: Campaign, row: ChargeRow, outcome: float | None, now: float) -> int:
    """Take a report of a decision's outcome. Returns what the decision is now charged."""
    if not row.offer or not campaign.terms.offers[row.offer].deferred:
        return row.charged
    charged = 0 if not outcome and _has_lapsed(campaign, row.decided, now) else row.cost
    _rebook(campaign, row, outcome, charged)
    return charged


def release_unconverted(connection: sa.Connection, campaign: Campaign, now: float) -> None:
    """Take a report that every conversion in a closed window has been sent."""
    closed = decisions.c.decided <= campaign.closed_until(now)
    rows = _unconverted(connection, campaign, closed, decisions.c.charged > 0)
    _store(connection, {row.serial: settle(campaign, row, row.outcome, now) for row in rows})


def change_window(
    connection: sa.Connection, campaign: Campaign, before: float, now: float, force: bool
) -> None:
    """Follow a change of the outcome window from `before` seconds.

    A longer one reserves again what it reopens. A shorter one leaves the reservations already made
    their old window, unless it is forced.
    """
    state = campaign.state
    window = campaign.terms.outcome_window.total_seconds()
    if force:
        state.promised_window = 0.0
    elif window < before and state.reserved:
        state.promised_until = max([now, *state.clocks])
        state.promised_window = max(before, state.promised_window)
    if window > before:
        closed = campaign.closed_until(now)
        released = decisions.c.charged < decisions.c.cost
        rows = _unconverted(connection, campaign, decisions.c.decided > closed, released)
        for row in rows:
            _rebook(campaign, row, row.outcome, row.cost)
        _store(connection, {row.serial: row.cost for row in rows})
        state.released_until = min(state.released_until, closed)
        state.releasing_until = min(state.releasing_until, closed)


def confirm_releases(campaign: Campaign, now: float) -> None:
    """For a call that is about to spend: if its clock agrees, released money is free for good."""
    state = campaign.state
    if state.releasing and not campaign.held_back(now):
        state.released_until = max(state.released_until, state.releasing_until)
        state.releasing = 0


def _has_lapsed(campaign: Campaign, decided: float, now: float) -> bool:
    state = campaign.state
    promised = decided <= state.promised_until and now < decided + state.promised_window
    return not promised and decided <= max(campaign.closed_until(now), state.released_until)


def _rebook(campaign: Campaign, row: ChargeRow, outcome: float | None, charged: int) -> None:
    state = campaign.state
    campaign.spent += charged - row.charged
    state.reserved += (0 if outcome else charged) - (0 if row.outcome else row.charged)
    state.unfunded = max(0, campaign.spent - campaign.budget)
    if row.decided > state.released_until and charged != row.charged:
        state.releasing += row.charged - charged
        if not charged:
            state.releasing_until = max(state.releasing_until, row.decided)


def _unconverted(
    connection: sa.Connection, campaign: Campaign, *conditions: sa.ColumnElement[bool]
) -> list[ChargeRow]:
    deferred = [name for name, offer in campaign.terms.offers.items() if offer.deferred]
    query = sa.select(*decisions.c[ChargeRow.__struct_fields__]).where(
        decisions.c.campaign == campaign.id,
        decisions.c.offer.in_(deferred),
        sa.func.coalesce(decisions.c.outcome, 0) == 0,
        *conditions,
    )
    return [ChargeRow(*row) for row in connection.execute(query)] if deferred else []


def _store(connection: sa.Connection, charges: dict[int, int]) -> None:
    if charges:
        connection.execute(_charge, [{"row": row, "charged": n} for row, n in charges.items()])
