"""Record what came of decisions. An outcome is the user's total, and a later one replaces it."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl
import sqlalchemy as sa

from idum import values
from idum.errors import IdumError, quoted
from idum.ids import user_ids
from idum.tables import Table
from idum_service.campaigns.ledger import Ledger
from idum_service.tables import decisions

CHUNK_USERS = 10_000
_FOUND = ("serial", "offer", "cost", "charged", "decided")
_record = decisions.update().where(decisions.c.serial == sa.bindparam("row"))


def record(
    ledger: Ledger, name: str, ids: Sequence[str], outcomes: Sequence[float]
) -> dict[str, int]:
    """Counts of outcomes `recorded`; of users `unknown` to the campaign; and of `unfunded` ones,
    who converted after their reservation was released and the budget was spent on others.
    """
    _check_totals(ids)
    by_key, unfunded, updates = dict(zip(ledger.database.keys(ids), outcomes, strict=True)), 0, []
    with ledger.locked(name) as (connection, campaign):
        for row in ledger.lookup(connection, decisions, _FOUND, campaign, list(by_key)):
            charged = row.charged
            if (
                row.offer
                and campaign.terms.offers[row.offer].deferred
                and row.decided <= campaign.state.released_until
            ):
                charged = row.cost if by_key[row.key] else 0
                if campaign.spent + charged - row.charged > campaign.budget:
                    charged, unfunded = row.charged, unfunded + 1
                campaign.spent += charged - row.charged
            updates.append({"row": row.serial, "outcome": by_key[row.key], "charged": charged})
        if updates:
            connection.execute(_record, updates)
    return {"recorded": len(updates), "unknown": len(ids) - len(updates), "unfunded": unfunded}


def record_table(ledger: Ledger, name: str, table: Table, id: str, outcome: str) -> dict[str, int]:
    """The file is checked whole, then committed in chunks."""
    columns = table.column(id), table.column(outcome)
    frame = pl.concat(batch.select(columns) for _, batch in table.batches())
    ids, outcomes = user_ids(frame[columns[0]]).to_list(), values.numbers(frame[columns[1]])
    if len(gaps := np.flatnonzero(np.isnan(outcomes))):
        raise values.at_row(
            columns[1], int(gaps[0]) + 1, "the outcome is missing. Write 0, or remove the row"
        )
    _check_totals(ids)
    counts: Counter[str] = Counter()
    for start in range(0, len(ids), CHUNK_USERS):
        chunk = slice(start, start + CHUNK_USERS)
        counts.update(record(ledger, name, ids[chunk], outcomes[chunk].tolist()))
    return dict(counts)


def _check_totals(ids: Sequence[str]) -> None:
    if len(set(ids)) < len(ids):
        twice = Counter(ids).most_common(1)[0][0]
        raise IdumError(
            f"The id {quoted(twice)} appears twice. An outcome is the user's total, "
            "so add theirs up first."
        )
