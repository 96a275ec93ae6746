"""What an offer costs, from its issue until its fate is known.

- Charged on issue, it costs that. If more is reported of an offer in all, the rest is added.
- Charged on redemption, it costs what checkout was granted, or what is reported if that is more.
- Charged on conversion, its full cost is reserved when it is issued, and paid once a conversion
  is reported, however late. It is released only by a report, made after its window has closed,
  that it cost less or that there was no conversion. Time alone releases nothing. Until a second
  call's clock agrees that the window has closed, the money stays out of reach of any call whose
  clock does not.
"""

import sqlalchemy as sa
from msgspec.structs import replace

from idum.errors import Conflict
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.ledger.rows import ChargeRow
from idum_service.database.tables import decisions

_column = decisions.c
_charge = decisions.update().where(_column.serial == sa.bindparam("row"))
DISCOUNT = sa.case(
    (_column.granted > sa.func.coalesce(_column.reported_cost, -1), _column.granted),
    else_=_column.reported_cost,
)
"""`ChargeRow.discount` in SQL."""
OWED = sa.func.coalesce(DISCOUNT, sa.case((_column.outcome != 0, _column.cost), else_=0))
"""`ChargeRow.owed` in SQL."""


def settle(campaign: Campaign, old: ChargeRow, new: ChargeRow, now: float) -> int:
    """Book news of a decision: its outcome, cost or redemption. Returns what it is now charged."""
    if not old.offer:
        return old.charged
    state = campaign.state
    if new.reported_cost is not None:
        state.costs_reported = True
    match campaign.terms.offers[old.offer].charged:
        case "on_issue":
            _surcharge(campaign, old.offer, (new.discount or 0) - (old.discount or 0))
            return old.charged
        case "on_redemption":
            charged = new.discount or 0
            state.liability.pay(old.offer, charged - old.charged)
            _book(campaign, old, charged)
        case "on_conversion":
            lapsed = has_lapsed(campaign, old.decided, now)
            charged = new.owed if lapsed else max(old.cost, new.owed)
            _rebook(campaign, old, replace(new, charged=charged))
    return charged


def take_complete(connection: sa.Connection, campaign: Campaign, now: float) -> None:
    """Take a report that every conversion in a closed window has been sent."""
    state = campaign.state
    state.complete_until = campaign.closed_until(now)
    closed = _column.decided <= state.complete_until
    rows = _on_conversion(connection, campaign, closed, _column.charged > OWED)
    _store(connection, {row.serial: settle(campaign, row, row, now) for row in rows})
    if state.costs_reported:
        state.liability.take_reports(state.complete_until)
    if not campaign.terms.charged("on_conversion"):
        # With no reservation to free, the flag can only mean that the outcomes are final.
        state.final_until = max([now, *state.clocks])


def change_window(
    connection: sa.Connection, campaign: Campaign, before: float, now: float, force: bool
) -> None:
    """Follow a change of the outcome window from `before` seconds.

    A longer one reserves again what it reopens, if there is money. A shorter one leaves the
    reservations and coupons already made their old window, unless it is forced.
    """
    state = campaign.state
    window = campaign.terms.outcome_window.total_seconds()
    if force:
        state.promised_window = 0.0
    elif window < before and state.issued:
        state.promised_until = max([now, *state.clocks])
        state.promised_window = max(before, state.promised_window)
    if window > before:
        closed = campaign.closed_until(now)
        released = _column.charged < _column.cost
        rows = _on_conversion(connection, campaign, _column.decided > closed, released)
        for row in rows:
            _rebook(campaign, row, replace(row, charged=row.cost))
            if overdrawn := _overdrawn(campaign, row):
                raise Conflict(
                    "A longer outcome_window would make expired offers valid again, and their "
                    f"money has gone to others. Raise {overdrawn} in the same change."
                )
        _store(connection, {row.serial: row.cost for row in rows})
        state.released_until = min(state.released_until, closed)
        state.releasing_until = min(state.releasing_until, closed)


def confirm_releases(campaign: Campaign, now: float) -> None:
    """For a call that is about to spend: if its clock agrees, released money is free for good."""
    state = campaign.state
    if state.releasing and not campaign.held_back(now):
        state.released_until = max(state.released_until, state.releasing_until)
        state.releasing = 0


def has_lapsed(campaign: Campaign, decided: float, now: float) -> bool:
    """Whether an offer that was made at that time is no longer valid."""
    state = campaign.state
    promised = decided <= state.promised_until and now < decided + state.promised_window
    return not promised and decided <= max(campaign.closed_until(now), state.released_until)


def _book(campaign: Campaign, row: ChargeRow, charged: int) -> None:
    """In the budget, and in each limit on money."""
    campaign.add_spend(charged - row.charged)
    if row.offer and row.within_limits and charged != row.charged:
        for _, account in campaign.accounts.budgets(row.within_limits, row.offer, row.decided):
            account.used += charged - row.charged


def _overdrawn(campaign: Campaign, row: ChargeRow) -> str | None:
    """The name of the term, if the budget or one of the decision's limits on money is passed."""
    if campaign.spent > campaign.budget:
        return "budget"
    for limit, account in campaign.accounts.budgets(
        row.within_limits, row.offer or "", row.decided
    ):
        if account.used > limit.capacity:
            return f"limits[{campaign.terms.limits.index(limit)}]"
    return None


def _rebook(campaign: Campaign, old: ChargeRow, new: ChargeRow) -> None:
    """An offer that is charged on conversion."""
    state = campaign.state
    _book(campaign, old, new.charged)
    state.reserved += (new.charged - new.owed) - (old.charged - old.owed)
    released = min(old.charged, old.cost) - min(new.charged, old.cost)
    if old.decided > state.released_until and released:
        state.releasing += released
        if released > 0:
            state.releasing_until = max(state.releasing_until, old.decided)


def _surcharge(campaign: Campaign, offer: str, more: int) -> None:
    """An offer's cost may have been given as an average, so only its total can show it wrong."""
    if not more:
        return
    state = campaign.state
    state.discounts[offer] = state.discounts.get(offer, 0) + more
    charged = state.issued[offer] * (campaign.terms.offers[offer].face or 0)
    beyond = max(0, state.discounts[offer] - charged)
    campaign.add_spend(beyond - state.surcharges.get(offer, 0))
    state.surcharges[offer] = beyond


def _on_conversion(
    connection: sa.Connection, campaign: Campaign, *conditions: sa.ColumnElement[bool]
) -> list[ChargeRow]:
    offers = campaign.terms.charged("on_conversion")
    query = sa.select(*_column[ChargeRow.__struct_fields__]).where(
        _column.campaign == campaign.id, _column.offer.in_(offers), *conditions
    )
    return [ChargeRow(*row) for row in connection.execute(query)] if offers else []


def _store(connection: sa.Connection, charges: dict[int, int]) -> None:
    if charges:
        connection.execute(_charge, [{"row": row, "charged": n} for row, n in charges.items()])
