"""What users' totals and their orders share on the way into the ledger."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np
import sqlalchemy as sa
from msgspec.structs import replace

from idum.arrays import Floats
from idum.errors import IdumError, quoted
from idum.tables import Table
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.ledger import reservations
from idum_service.campaigns.ledger.outcome_kinds import learn_kind
from idum_service.campaigns.ledger.rows import ChargeRow
from idum_service.campaigns.ledger.storage import Ledger
from idum_service.database import joins
from idum_service.database.tables import decisions

CHUNK_USERS = 5_000
SMALLEST, LARGEST = 1e-50, 1e15
"""The readout adds up the outcomes' cubes, and PostgreSQL fails on one that no float holds."""


class Recorded(TypedDict):
    """What came of sending outcomes."""

    recorded: int
    unknown: int
    """Ids for which the campaign has no decision."""
    unfunded: int
    """Conversions that came after their money had been released and given to others."""
    withdrawn: int
    """Earlier outcomes that a zero has replaced."""
    cost_without_offer: NotRequired[int]
    """Users with a cost who got no offer, if there were any. Their cost is not stored."""


class Report(NamedTuple):
    """A decision's new outcome, and its cost if that was told."""

    row: ChargeRow
    outcome: float | None
    cost: int | None


def store(
    ledger: Ledger,
    connection: sa.Connection,
    campaign: Campaign,
    reports: Iterable[Report],
    counts: Recorded,
) -> None:
    """Settle and write reports for a locked campaign, and add what came of them to the `counts`."""
    now = ledger.clock()
    updates: list[tuple[object, ...]] = []
    for row, outcome, cost in reports:
        if cost and not row.offer:
            counts["cost_without_offer"] = counts.get("cost_without_offer", 0) + 1
        cost = row.reported_cost if cost is None or not row.offer else cost
        unfunded = campaign.state.unfunded
        charged = reservations.settle(
            campaign, row, replace(row, outcome=outcome, reported_cost=cost), now
        )
        if campaign.state.unfunded > unfunded:
            counts["unfunded"] += 1
        if row.outcome and not outcome:
            counts["withdrawn"] += 1
        updates.append((outcome, cost, charged, row.serial))
    columns = ("outcome", "reported_cost", "charged")
    ledger.update_rows(connection, decisions, columns, updates)
    campaign.state.outcomes_stored += len(updates)


def conclude(ledger: Ledger, checked: Campaign, outcomes: Floats, complete: bool) -> None:
    """After the last chunk. `complete` says that every conversion in a closed window is now in."""
    if checked.state.facts and checked.state.facts.kind is None:
        with ledger.locked(checked.name) as (_, campaign):
            learn_kind(campaign, outcomes)
    if complete:
        with ledger.locked(checked.name) as (connection, campaign):
            reservations.take_complete(connection, campaign, ledger.clock())
            # The word is news to the watch, with no outcome too.
            campaign.state.outcomes_stored += 1


def find_columns(table: Table, **names: str | None) -> dict[str, str]:
    """The table's own name for each column that is asked for, by what it is to be."""
    roles: dict[str, str] = {}
    for role, name in names.items():
        if name is not None and roles.setdefault(found := table.column(name), role) != role:
            raise IdumError(
                f"The column {quoted(found)} cannot be both the {roles[found]} and the {role}."
            )
    return {role: column for column, role in roles.items()}


def out_of_range(outcomes: Floats) -> str | None:
    sizes = np.abs(outcomes)
    strange = outcomes[(sizes > LARGEST) | ((sizes > 0) & (sizes < SMALLEST))]
    if not len(strange):
        return None
    return f"An outcome is 0, or from {SMALLEST:g} to {LARGEST:g} in size; got {strange[0]:g}."


def check_ids(
    ledger: Ledger, campaign: Campaign, ids: Sequence[str], missed: Sequence[str], strict: bool
) -> None:
    """Other customers' sales are expected, but a `strict` or long list has some of ours too."""
    if not missed or (len(ids) < joins.FEWEST_IDS and not strict):
        return
    with ledger.database.reading() as connection:
        known = ledger.some_decided(connection, campaign)
    joins.check_join(ids, missed, known, "the campaign")
    if len(missed) == len(ids):
        raise joins.Unmatched(
            f"The campaign has decided for none of these {len(ids):,} users, "
            f"such as {quoted(ids[0])}.",
            "Check the campaign's name and the column of ids.",
        )
