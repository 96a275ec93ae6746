"""Orders as outcomes: each user's are kept with their decision, and counted inside their window.

Those after the window are kept too, since it may be made longer. A user with no order in their
window is left with no outcome, as by a file of buyers alone.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice, starmap
from typing import TypedDict

import numpy as np
import polars as pl

from idum.arrays import Floats
from idum.errors import IdumError
from idum.tables import Table
from idum.tables.times import DAY
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.ledger import order_notes, recording, reported_costs
from idum_service.campaigns.ledger.order_history import Fate, Order
from idum_service.campaigns.ledger.order_table import AFTER, BEFORE, INSIDE, OrderCells, OrderTable
from idum_service.campaigns.ledger.order_totals import Changes, OrdersRow, Sent
from idum_service.campaigns.ledger.outcome_kinds import wrong_kind_of_orders
from idum_service.campaigns.ledger.recording import Recorded
from idum_service.campaigns.ledger.storage import Keyed, Ledger
from idum_service.database.tables import decisions


class OrderCounts(TypedDict):
    """What became of each order. Together they are all that were sent."""

    used: int
    repeated: int
    corrected: int
    before: int
    after: int
    unknown: int
    no_id: int


class RecordedOrders(Recorded):
    """`recorded` counts the users with an order in their window."""

    orders: OrderCounts
    notes: list[str]


def cells_of(table: Table, id: str, outcome: str, time: str, cost: str | None) -> OrderCells:
    columns = recording.find_columns(table, id=id, outcome=outcome, time=time, cost=cost)
    frame = pl.concat(batch.select(columns.values()) for _, batch in table.batches())
    cells = {role: frame[column] for role, column in columns.items()}
    if cost is not None:  # In a table of orders, a blank discount is none.
        cells["cost"] = pl.Series(
            columns["cost"], reported_costs.read_costs(cells["cost"])
        ).fill_nan(0)
    return OrderCells(**cells)


def record(
    ledger: Ledger,
    name: str,
    cells: OrderCells,
    *,
    zone: str | None = None,
    complete: bool = False,
    allow_unmatched: bool = False,
    chunk_users: int | None = None,
) -> RecordedOrders:
    """As `outcomes.record`, for orders. Times with no zone are in `zone`, or else in UTC."""
    checked = ledger.settled(name)
    table = OrderTable.of(ledger, checked, cells, zone)
    missed = table.missed
    if not allow_unmatched:
        recording.check_ids(ledger, checked, table.ids, missed, complete or chunk_users is not None)
    totals = _checked_totals(checked, table)
    if complete and not checked.state.outcomes_stored and (why := order_notes.none_inside(table)):
        raise IdumError(
            f"{why} As complete, they would say that nobody bought. Nothing was stored."
        )

    counts = Recorded(recorded=len(totals), unknown=len(missed), unfunded=0, withdrawn=0)
    fates = Counter[Fate]()
    replaced = 0
    overlaps = _overlaps(ledger, checked, table)
    for users, sent in _chunks(table, chunk_users):
        changes = _commit(ledger, name, users, sent, overlaps, counts)
        fates.update(chain.from_iterable(changes.fates.values()))
        replaced += changes.replaced_totals
    recording.conclude(ledger, checked, totals, complete)

    notes = order_notes.notes(ledger, checked, table, zone, complete)
    if replaced:
        notes.append(
            f"{replaced:,} users had been sent a total, and their orders now replace it. Send the "
            "orders of their whole window."
        )
    orders = OrderCounts(
        used=fates["used"],
        repeated=fates["repeated"],
        corrected=fates["corrected"],
        before=table.count(BEFORE),
        after=table.count(AFTER),
        unknown=table.unknown,
        no_id=table.guests,
    )
    return RecordedOrders(**counts, orders=orders, notes=notes)


def _checked_totals(campaign: Campaign, table: OrderTable) -> Floats:
    """What this export alone gives each user with an order in their window."""
    inside = table.ours.filter(INSIDE)
    users = inside.group_by("user", "offer", "expected_cost").agg(pl.sum("amount", "cost"))
    amounts, totals = inside["amount"].to_numpy(), users["amount"].to_numpy()
    facts = campaign.state.facts
    problem = wrong_kind_of_orders(facts, amounts, totals, table.in_words and len(amounts) > 0)
    if problem := problem or recording.out_of_range(totals):
        raise IdumError(f"{problem} Nothing was stored.")
    reported_costs.check_unit(campaign, users.select("offer", "expected_cost", "cost").iter_rows())
    return np.minimum(totals, 1) if np.isin(amounts, (0, 1)).all() else totals


def _chunks(table: OrderTable, size: int | None) -> Iterator[tuple[Keyed, Sent]]:
    """Some users, and their orders.

    Those from shortly before a decision may be stored ones, whose zone is being put right.
    """
    since = pl.col("decided") - DAY - 2 * order_notes.LARGEST_SHIFT
    orders = table.ours.filter(pl.col("clock") > since, pl.col("amount").is_not_null())
    orders = orders.sort("serial", maintain_order=True)
    fields = orders.select("clock", "ahead", "span", "amount", "cost")
    each = starmap(Order, fields.iter_rows(buffer_size=10_000))
    runs = orders["user"].rle().struct.unnest()
    for some in runs.iter_slices(size or len(runs) + 1):
        users = {table.keys[user]: table.ids[user] for user in some["value"].to_list()}
        lengths = some["len"].to_list()
        yield users, {key: list(islice(each, n)) for key, n in zip(users, lengths, strict=True)}


def _overlaps(ledger: Ledger, campaign: Campaign, table: OrderTable) -> bool:
    """Whether an export of dates alone repeats as many stored orders as it would correct."""
    if not table.count(pl.col("span") == DAY):
        return False
    users, sent = next(_chunks(table, recording.CHUNK_USERS), ({}, {}))
    with ledger.database.reading() as connection:
        rows = ledger.lookup(connection, decisions, OrdersRow, campaign, users)
    changes = Changes.of_export(campaign, rows, sent, overlaps=True)
    fates = Counter(chain.from_iterable(changes.fates.values()))
    return fates["repeated"] >= max(1, fates["corrected"])


def _commit(
    ledger: Ledger, name: str, users: Keyed, sent: Sent, overlaps: bool, counts: Recorded
) -> Changes:
    """Merge outside the lock, so that live calls go on. Only a race makes it merge again inside."""
    with ledger.database.reading() as connection:
        seen = ledger.read(connection, name)
        rows = list(ledger.lookup(connection, decisions, OrdersRow, seen, users))
    changes = Changes.of_export(seen, rows, sent, overlaps)
    if changes.reports or changes.histories:
        with ledger.locked(name) as (connection, campaign):
            held = list(ledger.lookup(connection, decisions, OrdersRow, campaign, users, hold=True))
            if (held, campaign.terms, campaign.state.facts) != (rows, seen.terms, seen.state.facts):
                changes = Changes.of_export(campaign, held, sent, overlaps)
            changes.write(ledger, connection, campaign, counts)
    return changes
