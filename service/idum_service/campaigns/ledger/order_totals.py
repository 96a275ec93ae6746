"""A decision's outcome and cost from the orders that are kept with it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from typing import Self

import sqlalchemy as sa

from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.ledger import recording
from idum_service.campaigns.ledger.order_history import (
    Fate,
    Order,
    cost_of,
    merge,
    outcome_of,
    pack,
    unpack,
)
from idum_service.campaigns.ledger.recording import Recorded, Report
from idum_service.campaigns.ledger.rows import ChargeRow
from idum_service.campaigns.ledger.storage import Ledger
from idum_service.database.tables import decisions

Sent = Mapping[bytes, Sequence[Order]]
"""An export's orders, by their user's key."""


class OrdersRow(ChargeRow):
    """A decision with its user's orders. An erased user has no id, and no orders."""

    user_id: str | None
    orders: bytes | None


@dataclass
class Changes:
    """What is to be written for some of a campaign's users."""

    campaign: Campaign
    reports: list[Report] = field(default_factory=list)
    histories: list[tuple[object, ...]] = field(default_factory=list)
    fates: dict[bytes, list[Fate]] = field(default_factory=dict)
    """By user: what became of the orders sent that are in their window."""
    replaced_totals: int = 0
    """Outcomes that had not come from orders, and give way to those that do."""

    @classmethod
    def of_export(
        cls, campaign: Campaign, rows: Iterable[tuple[bytes, OrdersRow]], sent: Sent, overlaps: bool
    ) -> Self:
        changes = cls(campaign)
        window = campaign.terms.outcome_window.total_seconds()
        for key, row in rows:
            history = unpack(row.orders)
            earlier = changes.inside(row, unpack(row.orders)) if history else []
            merged = zip(sent[key], merge(history, sent[key], overlaps), strict=True)
            changes.fates[key] = [fate for o, fate in merged if o.is_inside(row.decided, window)]
            if changes.fates[key] or earlier != changes.inside(row, history):
                changes.add_up(row, history, earlier)
            changes.keep(row, history)
        return changes

    def inside(self, row: OrdersRow, orders: Sequence[Order]) -> list[Order]:
        window = self.campaign.terms.outcome_window.total_seconds()
        return [order for order in orders if order.is_inside(row.decided, window)]

    def add_up(self, row: OrdersRow, history: Sequence[Order], earlier: Sequence[Order]) -> None:
        """Give the decision the totals of its `history`. Its window held the `earlier` orders."""
        facts = self.campaign.state.facts
        kind = facts.kind if facts else None
        inside = self.inside(row, history)
        for order in inside:
            order.counted = True
        outcome = outcome_of(inside, kind) if inside else None
        counted = [o for o in history if o.counted and o.start + o.span > row.decided]
        cost = cost_of(counted) if counted or row.reported_cost else None
        if row.user_id is None:
            # With no history to merge with, only the larger figure is sure to count nothing twice.
            outcome = outcome if row.outcome is None else max(row.outcome, outcome or 0)
            cost = None if cost is None else max(cost, row.reported_cost or 0)
        elif row.outcome and row.outcome not in (outcome, outcome_of(earlier, kind)):
            self.replaced_totals += 1
        if row.outcome and outcome is None and counted and self._paid_on_conversion(row):
            cost = row.charged  # A shorter window leaves the conversion out, but it was paid for.
        if outcome != row.outcome or cost not in (None, row.reported_cost if row.offer else 0):
            self.reports.append(Report(row, outcome, cost))

    def keep(self, row: OrdersRow, history: Sequence[Order]) -> None:
        """Store the orders that a window could hold."""
        kept = [order for order in history if order.start + order.span > row.decided]
        packed = pack(kept) if kept and row.user_id is not None else None
        if packed != row.orders:
            self.histories.append((packed, row.serial))

    def write(
        self, ledger: Ledger, connection: sa.Connection, locked: Campaign, counts: Recorded
    ) -> None:
        recording.store(ledger, connection, locked, self.reports, counts)
        ledger.update_rows(connection, decisions, ["orders"], self.histories)

    def _paid_on_conversion(self, row: OrdersRow) -> bool:
        offer = self.campaign.terms.offers.get(row.offer or "")
        return offer is not None and offer.charged == "on_conversion"


def recount(ledger: Ledger, connection: sa.Connection, campaign: Campaign, before: float) -> None:
    """Follow a change of a locked campaign's outcome window from `before` seconds."""
    if campaign.terms.outcome_window.total_seconds() == before:
        return
    query = sa.select(*decisions.c[OrdersRow.__struct_fields__]).where(
        decisions.c.campaign == campaign.id, decisions.c.orders.is_not(None)
    )
    changes = Changes(campaign)
    for row in starmap(OrdersRow, connection.execute(query.with_for_update())):
        history = unpack(row.orders)
        earlier = [order for order in history if order.is_inside(row.decided, before)]
        if earlier != changes.inside(row, history):
            changes.add_up(row, history, earlier)
            changes.keep(row, history)
    counts = Recorded(recorded=0, unknown=0, unfunded=0, withdrawn=0)
    changes.write(ledger, connection, campaign, counts)
