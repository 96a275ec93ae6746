"""Read a shop's orders as they were exported, and find where each lies to its user's window."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from idum.errors import IdumError
from idum.tables import values
from idum.tables.ids import canonical_ids, user_ids
from idum.tables.times import read_times
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.ledger import reported_costs
from idum_service.campaigns.ledger.outcome_kinds import is_in_words
from idum_service.campaigns.ledger.recording import out_of_range
from idum_service.campaigns.ledger.rows import KeyRow
from idum_service.campaigns.ledger.storage import Keyed, Ledger
from idum_service.database.tables import decisions

START = pl.col("clock") - pl.col("ahead")
BEFORE = START + pl.col("span") <= pl.col("decided")
AFTER = pl.col("closes") <= START
INSIDE = ~BEFORE & ~AFTER
"""`Order.is_inside`, for a whole table."""
_DECISION = {
    "user": pl.UInt32,
    "serial": pl.Int64,
    "decided": pl.Float64,
    "offer": pl.String,
    "expected_cost": pl.Int64,
    "control": pl.Boolean,
}


class _Decided(KeyRow):
    serial: int
    decided: float
    offer: str | None
    cost: int
    reason: str
    intended: str | None

    @property
    def is_control(self) -> bool:
        return self.reason == "holdout" and self.intended is not None


@dataclass(frozen=True)
class OrderCells:
    """An export's columns, as they were written. The `cost` has been read as numbers."""

    id: pl.Series
    outcome: pl.Series
    time: pl.Series
    cost: pl.Series | None = None


@dataclass(frozen=True)
class OrderTable:
    """An export's orders, matched with a campaign's decisions."""

    ours: pl.DataFrame
    """The orders of users with a decision: the fields of an `Order`, the `user`, their decision's
    `serial`, when it was `decided` and its window `closes`, the `offer` and its `expected_cost`,
    and whether they are a `control`, who was held out from one."""
    keys: list[bytes]
    ids: list[str]
    """Of every user in the export, by their number in `user`."""
    unknown: int
    guests: int
    """Orders of users with no decision, and orders with no id."""
    last: int | None
    """The end of the export's latest order."""
    in_words: bool

    @classmethod
    def of(cls, ledger: Ledger, campaign: Campaign, cells: OrderCells, zone: str | None) -> Self:
        orders = _read(cells, zone)
        firsts = orders.unique("canonical", keep="first", maintain_order=True)
        users = ledger.database.keyed(firsts["id"].to_list())
        decided = _decisions(ledger, campaign, users)
        window = campaign.terms.outcome_window.total_seconds()
        decided = decided.with_columns(
            canonical=firsts["canonical"].gather(decided["user"]), closes=pl.col("decided") + window
        )
        ours = orders.join(decided, "canonical", maintain_order="left")
        for column, name in (("clock", cells.time.name), ("amount", cells.outcome.name)):
            for row in ours.filter(pl.col(column).is_null(), ~BEFORE.fill_null(False))["row"][:1]:
                raise values.at_row(name, row, "this is missing, in an order of a decided user")
        return cls(
            ours=ours,
            keys=list(users),
            ids=list(users.values()),
            unknown=len(orders) - len(ours),
            guests=len(cells.id) - len(orders),
            last=orders.select((START + pl.col("span")).max()).item(),
            in_words=is_in_words(cells.outcome),
        )

    @property
    def missed(self) -> list[str]:
        """The ids of users with no decision."""
        known = set(self.ours["user"].unique().to_list())
        return [id for user, id in enumerate(self.ids) if user not in known]

    def count(self, condition: pl.Expr) -> int:
        return int(self.ours.select(condition.sum()).item())


def _read(cells: OrderCells, zone: str | None) -> pl.DataFrame:
    """The orders that have an id."""
    ids = values.scalars(cells.id)
    ids = ids if ids.dtype.is_float() else ids.cast(pl.String)
    guests = ids.cast(pl.String).str.strip_chars().fill_null("") == ""
    ids = user_ids(ids.set(guests, 0 if ids.dtype.is_float() else "0"))
    amounts = values.numbers(cells.outcome)
    if problem := out_of_range(amounts):
        raise IdumError(f"{problem} Nothing was stored.")
    costs = np.full(len(ids), np.nan)
    if cells.cost is not None:
        costs = cells.cost.to_numpy()
        reported_costs.check_costs(costs, refunds=amounts < 0)
        # A refund gives its discount back, whichever sign the export writes it with.
        costs = np.where(amounts < 0, -np.abs(costs), costs)
    orders = read_times(cells.time, zone).with_columns(
        id=ids,
        canonical=canonical_ids(ids),
        amount=pl.Series(amounts, nan_to_null=True),
        cost=reported_costs.in_units(costs),
    )
    return orders.with_row_index("row", 1).filter(~guests)


def _decisions(ledger: Ledger, campaign: Campaign, users: Keyed) -> pl.DataFrame:
    with ledger.database.reading() as connection:
        found = dict(ledger.lookup(connection, decisions, _Decided, campaign, users))
    rows = [
        (user, row.serial, row.decided, row.offer, row.cost, row.is_control)
        for user, key in enumerate(users)
        if (row := found.get(key))
    ]
    return pl.DataFrame(rows, _DECISION, orient="row")
