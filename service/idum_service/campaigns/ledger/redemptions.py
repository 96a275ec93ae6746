"""Checkout asks for a user's discount, and gives it back when the order is cancelled.

Each is one transaction under the campaign's lock, so the discounts granted never pass the budget or
a limit. An order is known by a keyed hash of its id, and asking again changes nothing.
"""

from decimal import Decimal
from typing import Literal, NotRequired, TypedDict

import sqlalchemy as sa
from msgspec.structs import replace

from idum.allocation.money import as_money, cost_units
from idum.errors import Conflict, NotFound, quoted
from idum_service.campaigns.campaign import Campaign, ExactMoney
from idum_service.campaigns.ledger import exclusions, reservations
from idum_service.campaigns.ledger.rows import ChargeRow
from idum_service.campaigns.ledger.storage import Ledger
from idum_service.database.tables import decisions, redemptions

Refusal = Literal["no_offer", "expired", "used", "basket_too_small", "budget", "limit", "cancelled"]

_order = (redemptions.c.campaign == sa.bindparam("of")) & (
    redemptions.c.order_key == sa.bindparam("key")
)
_find = sa.select(redemptions).where(_order)
_cancel = redemptions.update().where(_order)
_stands = sa.select(redemptions.c.decision).where(
    redemptions.c.decision == sa.bindparam("serial"), redemptions.c.cancelled.is_(None)
)
_decision = sa.select(*decisions.c[ChargeRow.__struct_fields__]).where(
    decisions.c.serial == sa.bindparam("serial")
)


class Redemption(TypedDict):
    """Whether checkout may give the discount, and if not, why."""

    granted: bool
    discount: ExactMoney
    offer: NotRequired[str]
    reason: NotRequired[Refusal]


class Cancellation(TypedDict):
    """The discount that went back to the budget."""

    cancelled: bool
    discount: ExactMoney


def redeem(ledger: Ledger, name: str, id: str, order: str, basket: Decimal) -> Redemption:
    """A paused or ended campaign still honours the coupons that it gave out."""
    users = ledger.database.keyed([id])
    (key,) = ledger.database.keyed([order])
    with ledger.locked(name) as (connection, campaign):
        now = ledger.clock()
        rows = ledger.lookup(connection, decisions, ChargeRow, campaign, users)
        row = next((row for _, row in rows if row.offer), None)
        if earlier := connection.execute(_find, {"of": campaign.id, "key": key}).first():
            same = row and (row.serial, cost_units(basket)) == (earlier.decision, earlier.basket)
            if same and row and not earlier.cancelled:
                return _granted(row, earlier.discount)
            if same:  # A retry that was overtaken by the cancellation must not undo it.
                return _refused("cancelled")
            if not earlier.cancelled:
                raise Conflict(
                    f"The order {quoted(order)} has had a discount for another user or basket. "
                    "Cancel that one first."
                )
        if not (row and row.offer) or exclusions.listed(ledger, connection, campaign, users):
            return _refused("no_offer")
        if row.granted is not None and connection.scalar(_stands, {"serial": row.serial}):
            return _refused("used")
        discount = campaign.terms.offers[row.offer].discount(basket)
        reservations.confirm_releases(campaign, now)
        if refusal := _refusal(campaign, row, basket, discount, now):
            if refusal in ("budget", "limit"):
                campaign.state.refused += 1
            return _refused(refusal)
        _settle(ledger, connection, campaign, row, discount, now)
        campaign.state.redeemed += 1
        stored = {"campaign": campaign.id, "order_key": key, "decision": row.serial}
        stored |= {"redeemed": now, "basket": cost_units(basket), "discount": discount}
        connection.execute(ledger.database.upsert(redemptions), stored | {"cancelled": None})
    return _granted(row, discount)


def cancel(ledger: Ledger, name: str, order: str) -> Cancellation:
    """The user may then use their coupon on another order, while it is valid."""
    (key,) = ledger.database.keyed([order])
    with ledger.locked(name) as (connection, campaign):
        which = {"of": campaign.id, "key": key}
        if not (earlier := connection.execute(_find, which).first()):
            raise NotFound(f"The campaign has granted no discount for the order {quoted(order)}.")
        if not earlier.cancelled:
            row = ChargeRow(*connection.execute(_decision, {"serial": earlier.decision}).one())
            _settle(ledger, connection, campaign, row, 0, earlier.redeemed)
            campaign.state.redeemed -= 1
            connection.execute(_cancel, which | {"cancelled": ledger.clock()})
    return {"cancelled": True, "discount": as_money(earlier.discount)}


def _refusal(
    campaign: Campaign, row: ChargeRow, basket: Decimal, discount: int, now: float
) -> Refusal | None:
    assert row.offer
    offer = campaign.terms.offers[row.offer]
    if reservations.has_lapsed(campaign, row.decided, now):
        return "expired"
    if not basket or basket < (offer.min_basket or 0):
        return "basket_too_small"
    # Any other kind of offer has had its money since it was issued.
    if offer.charged == "on_redemption" and (more := discount - row.charged) > 0:
        if more > campaign.unspent(now):
            return "budget"
        budgets = campaign.accounts.budgets(row.within_limits, row.offer, row.decided)
        if any(account.used + more > limit.capacity for limit, account in budgets):
            return "limit"
    return None


def _settle(
    ledger: Ledger,
    connection: sa.Connection,
    campaign: Campaign,
    row: ChargeRow,
    granted: int,
    redeemed: float,
) -> None:
    """Give the decision its discount, or with 0 take away the one `redeemed` at that time.

    With no figure at all, a conversion whose order was cancelled would cost the offer's face value.
    """
    assert row.offer
    now = ledger.clock()
    state = campaign.state
    charged = reservations.settle(campaign, row, replace(row, granted=granted), now)
    if row.offer in state.liability.coupons:
        age = (redeemed - row.decided) / campaign.coupon_life(now)
        state.liability.grant(row.offer, granted - (row.granted or 0), age)
    changed = [(granted, charged, row.serial)]
    ledger.update_rows(connection, decisions, ("granted", "charged"), list(changed))


def _granted(row: ChargeRow, discount: int) -> Redemption:
    return {"granted": True, "discount": as_money(discount), "offer": row.offer or ""}


def _refused(reason: Refusal) -> Redemption:
    return {"granted": False, "discount": Decimal(0), "reason": reason}
