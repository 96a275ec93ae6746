"""What was assumed of an export's times, and the signs that they are wrong."""

import math

import polars as pl
import sqlalchemy as sa

from idum.tables.dates import written
from idum.tables.times import DAY, HOUR, MINUTE
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.ledger.order_table import AFTER, BEFORE, INSIDE, START, OrderTable
from idum_service.campaigns.ledger.storage import Ledger
from idum_service.database.tables import decisions

LARGEST_SHIFT = 14 * HOUR
CLOCK_SLACK = 10 * MINUTE
SURE = 3.5
"""Standard errors. Luck passes this about once in 4,000 times."""
CURE = 'Name the zone with --timezone ("timezone"), and send them again: none counts twice.'


def none_inside(table: OrderTable) -> str | None:
    """In words, if no order lies in its user's window."""
    if table.count(INSIDE):
        return None
    cause = "No order falls in its user's window"
    if table.ours.is_empty():
        return f"{cause}: none is of a user whom the campaign has decided for."
    decided = pl.col("decided")
    ends = table.ours.select(a=START.min(), b=START.max(), c=decided.min(), d=decided.max())
    first, last, first_decided, last_decided = map(_written, ends.row(0))
    return (
        f"{cause}: {table.count(BEFORE):,} are before it and {table.count(AFTER):,} after. They "
        f"run from {first} to {last}, and the decisions from {first_decided} to {last_decided}, "
        "in UTC. Check the export's dates, the column of times and its zone."
    )


def notes(
    ledger: Ledger, campaign: Campaign, table: OrderTable, zone: str | None, complete: bool
) -> list[str]:
    now = ledger.clock()
    said = [none_inside(table)]
    if zone is None and (count := table.count(~pl.col("zoned"))):
        said.append(
            f"{count:,} times have no zone, and were taken as UTC. If that is wrong: {CURE}"
        )
    if count := table.count((pl.col("span") == DAY) & INSIDE & (pl.col("decided") > START)):
        said.append(
            f"{count:,} orders have a date alone, that of the decision, and may have come before "
            "it. They count, as do those on the window's last day, for the hold-out too."
        )
    if count := table.count(now + CLOCK_SLACK < START):
        said.append(f"{count:,} orders lie in the future, so the times look shifted. {CURE}")
    if _recipients_come_early(ledger, campaign, table):
        said.append(
            "In the hours before their decision, recipients ordered far more than the hold-out. "
            f"No offer can cause that, so the times look shifted. {CURE}"
        )
    if complete and table.last and table.last + DAY < _last_closed(ledger, campaign, now):
        said.append(
            f"These orders end at {_written(table.last)} UTC, before some closed windows did. "
            "If later ones have not been sent, send them."
        )
    return [note for note in said if note]


def _recipients_come_early(ledger: Ledger, campaign: Campaign, table: OrderTable) -> bool:
    """Whether those with an order just before their decision are recipients too often."""
    early = table.ours.filter(BEFORE, pl.col("decided") - LARGEST_SHIFT < START + pl.col("span"))
    recipients = early.filter(pl.col("offer").is_not_null())["user"].n_unique()
    both = recipients + early.filter("control")["user"].n_unique()
    if recipients < SURE**2:
        return False
    held = (decisions.c.reason == "holdout", decisions.c.intended.is_not(None))
    controls = _of_decisions(ledger, campaign, sa.func.count(), *held)
    issued = sum(campaign.state.issued.values())
    share = issued / (issued + controls)
    return recipients - share * both > SURE * math.sqrt(both * share * (1 - share))


def _last_closed(ledger: Ledger, campaign: Campaign, now: float) -> float:
    """When the last of the closed windows closed."""
    closed = decisions.c.decided <= campaign.closed_until(now)
    decided = _of_decisions(ledger, campaign, sa.func.max(decisions.c.decided), closed)
    return decided + campaign.terms.outcome_window.total_seconds()


def _of_decisions(
    ledger: Ledger,
    campaign: Campaign,
    figure: sa.ColumnElement[float] | sa.ColumnElement[int],
    *conditions: sa.ColumnElement[bool],
) -> float:
    query = sa.select(figure).where(decisions.c.campaign == campaign.id, *conditions)
    with ledger.database.reading() as connection:
        return connection.scalar(query) or 0


def _written(seconds: float) -> str:
    return written(seconds / DAY)
