"""Record what came of decisions. An outcome is the user's total, and a later one replaces it."""

from collections.abc import Sequence
from itertools import batched

import numpy as np
import polars as pl

from idum.errors import IdumError, quoted
from idum.tables import Table, values
from idum.tables.ids import check_distinct, user_ids
from idum_service.campaigns.ledger import recording, reported_costs
from idum_service.campaigns.ledger.outcome_kinds import is_in_words, wrong_kind
from idum_service.campaigns.ledger.recording import Recorded, Report
from idum_service.campaigns.ledger.rows import AnswerRow, ChargeRow
from idum_service.campaigns.ledger.storage import Ledger
from idum_service.database.tables import decisions

ADD_UP = (
    "An outcome is the user's total, so add theirs up first. If these are orders, name their "
    'times with --time ("time").'
)


def record(
    ledger: Ledger,
    name: str,
    ids: Sequence[str],
    outcomes: Sequence[float],
    costs: Sequence[float | None] | None = None,
    *,
    complete: bool = False,
    allow_unmatched: bool = False,
    in_words: bool = False,
    chunk_users: int | None = None,
) -> Recorded:
    """They are checked whole, then committed at once, or `chunk_users` at a time.

    A cost is the user's total discount; with none, the stored one stays. `complete` says that
    every conversion in a closed window has now been sent.
    """
    check_distinct(ids, ADD_UP)
    in_words = in_words or any(type(outcome) is bool for outcome in outcomes)
    checked = ledger.settled(name)
    numbers = np.array(outcomes, float)
    problem = wrong_kind(checked.state.facts, numbers, in_words) or recording.out_of_range(numbers)
    if problem:
        raise IdumError(f"{problem} Nothing was stored.")
    discounts = np.array([None] * len(ids) if costs is None else costs, float)
    reported_costs.check_costs(discounts)
    users = ledger.database.keyed(ids)
    totals = dict(zip(users, numbers.tolist(), strict=True))
    paid = dict(zip(users, reported_costs.in_units(discounts).to_list(), strict=True))

    with ledger.database.reading() as connection:
        given = dict(ledger.lookup(connection, decisions, AnswerRow, checked, users))
    if not allow_unmatched:
        missed = [id for key, id in users.items() if key not in given]
        recording.check_ids(ledger, checked, ids, missed, complete or chunk_users is not None)
    reported_costs.check_unit(checked, ((row.offer, row.cost, paid[k]) for k, row in given.items()))

    counts = Recorded(recorded=len(given), unknown=len(ids) - len(given), unfunded=0, withdrawn=0)
    for keys in batched(given, chunk_users or len(given) + 1, strict=False):
        with ledger.locked(name) as (connection, campaign):
            chunk = {key: users[key] for key in keys}
            rows = ledger.lookup(connection, decisions, ChargeRow, campaign, chunk)
            reports = (Report(row, totals[key], paid[key]) for key, row in rows)
            recording.store(ledger, connection, campaign, reports, counts)
    recording.conclude(ledger, checked, numbers, complete)
    return counts


def record_table(
    ledger: Ledger,
    name: str,
    table: Table,
    id: str,
    outcome: str,
    cost: str | None = None,
    *,
    complete: bool = False,
    allow_unmatched: bool = False,
) -> Recorded:
    """`record` for a table's columns `id`, `outcome` and `cost`, a chunk at a time."""
    columns = recording.find_columns(table, id=id, outcome=outcome, cost=cost)
    frame = pl.concat(batch.select(columns.values()) for _, batch in table.batches())
    cells = frame[columns["outcome"]]
    outcomes = values.numbers(cells)
    if len(gaps := np.flatnonzero(np.isnan(outcomes))):
        raise values.at_row(
            cells.name,
            int(gaps[0]) + 1,
            "the outcome is missing. Fill in what the user did, with an offer or without",
        )
    costs = None if cost is None else reported_costs.read_costs(frame[columns["cost"]])
    if costs is not None and np.isnan(costs).all():
        raise IdumError(
            f"The column {quoted(columns['cost'])} has no cost at all. Write 0 where no discount "
            "was paid, or leave --cost out."
        )
    return record(
        ledger,
        name,
        user_ids(frame[columns["id"]]).to_list(),
        outcomes.tolist(),
        None if costs is None else costs.tolist(),
        complete=complete,
        allow_unmatched=allow_unmatched,
        in_words=is_in_words(cells),
        chunk_users=recording.CHUNK_USERS,
    )
