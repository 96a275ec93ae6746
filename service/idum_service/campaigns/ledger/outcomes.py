"""Record what came of decisions. An outcome is the user's total, and a later one replaces it."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import TypedDict

import numpy as np
import polars as pl

from idum.arrays import Floats
from idum.errors import IdumError, quoted
from idum.tables import Table, values
from idum.tables.ids import check_distinct, user_ids
from idum_service.campaigns.ledger import reservations
from idum_service.campaigns.ledger.outcome_kinds import learn_kind, wrong_kind
from idum_service.campaigns.ledger.rows import ChargeRow
from idum_service.campaigns.ledger.storage import Keyed, Ledger
from idum_service.database import joins
from idum_service.database.tables import decisions

CHUNK_USERS = 10_000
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


def record(
    ledger: Ledger,
    name: str,
    ids: Sequence[str],
    outcomes: Sequence[float],
    *,
    complete: bool = False,
    allow_unmatched: bool = False,
    in_words: bool = False,
    chunk_users: int | None = None,
) -> Recorded:
    """They are checked whole, then committed at once, or `chunk_users` at a time.

    `complete` says that every conversion in a closed window has now been sent.
    """
    check_distinct(ids, "An outcome is the user's total, so add theirs up first.")
    in_words = in_words or any(type(outcome) is bool for outcome in outcomes)
    facts = ledger.settled(name).state.facts
    numbers = np.array(outcomes, float)
    if problem := wrong_kind(facts, numbers, in_words) or _out_of_range(numbers):
        raise IdumError(f"{problem} Nothing was stored.")
    users = ledger.database.keyed(ids)
    if not allow_unmatched:
        _check_ids(ledger, name, users, strict=complete or chunk_users is not None)

    totals = dict(zip(users, map(float, outcomes), strict=True))
    counts = Recorded(recorded=0, unknown=len(ids), unfunded=0, withdrawn=0)
    remaining = iter(users.items())
    while chunk := dict(islice(remaining, chunk_users)):
        _commit(ledger, name, chunk, totals, counts)
    if facts and facts.kind is None:
        with ledger.locked(name) as (_, campaign):
            learn_kind(campaign, numbers)
    if complete:
        with ledger.locked(name) as (connection, campaign):
            now = ledger.clock()
            reservations.release_unconverted(connection, campaign, now)
            if not any(offer.deferred for offer in campaign.terms.offers.values()):
                # With no reservation to free, the flag can only mean that the outcomes are final.
                campaign.state.final_until = max([now, *campaign.state.clocks])
            campaign.state.complete_until = campaign.closed_until(now)
            campaign.state.outcomes_stored += (
                1  # The word is news to the watch, with no outcome too.
            )
    return counts


def record_table(
    ledger: Ledger,
    name: str,
    table: Table,
    id: str,
    outcome: str,
    complete: bool = False,
    allow_unmatched: bool = False,
) -> Recorded:
    """`record` for a table's columns `id` and `outcome`, a chunk at a time."""
    id_column = table.column(id)
    outcome_column = table.column(outcome)
    if id_column == outcome_column:
        raise IdumError(f"The column {quoted(id_column)} cannot be both the id and the outcome.")
    frame = pl.concat(batch.select(id_column, outcome_column) for _, batch in table.batches())
    cells = frame[outcome_column]
    outcomes = values.numbers(cells)
    if len(gaps := np.flatnonzero(np.isnan(outcomes))):
        raise values.at_row(
            outcome_column,
            int(gaps[0]) + 1,
            "the outcome is missing. Fill in what the user did, with an offer or without",
        )
    spellings = cells.unique().cast(pl.String)
    return record(
        ledger,
        name,
        user_ids(frame[id_column]).to_list(),
        outcomes.tolist(),
        complete=complete,
        allow_unmatched=allow_unmatched,
        in_words=any(values.folded(text) in values.TRUTH for text in spellings),
        chunk_users=CHUNK_USERS,
    )


def _out_of_range(outcomes: Floats) -> str | None:
    sizes = np.abs(outcomes)
    strange = outcomes[(sizes > LARGEST) | ((sizes > 0) & (sizes < SMALLEST))]
    if not len(strange):
        return None
    return f"An outcome is 0, or from {SMALLEST:g} to {LARGEST:g} in size; got {strange[0]:g}."


def _check_ids(ledger: Ledger, name: str, users: Keyed, strict: bool) -> None:
    """Other customers' sales are expected, but a `strict` or long list has some of ours too."""
    ids = list(users.values())
    if not ids or (len(ids) < joins.FEWEST_IDS and not strict):
        return
    with ledger.database.reading() as connection:
        campaign = ledger.read(connection, name)
        missed = ledger.missing(connection, decisions, campaign, users)
        known = ledger.some_decided(connection, campaign) if missed else []
    joins.check_join(ids, missed, known, "the campaign")
    if len(missed) == len(ids):
        raise joins.Unmatched(
            f"The campaign has decided for none of these {len(ids):,} users, "
            f"such as {quoted(ids[0])}.",
            "Check the campaign's name and the column of ids.",
        )


def _commit(
    ledger: Ledger, name: str, users: Keyed, outcomes: Mapping[bytes, float], counts: Recorded
) -> None:
    """Store these users' outcomes in one transaction, and add them to the `counts`."""
    updates: list[tuple[object, ...]] = []
    found = set()
    with ledger.locked(name) as (connection, campaign):
        now = ledger.clock()
        rows = ledger.lookup(connection, decisions, ChargeRow, campaign, users)
        for key, row in rows:
            outcome = outcomes[key]
            unfunded = campaign.state.unfunded
            charged = reservations.settle(campaign, row, outcome, now)
            if campaign.state.unfunded > unfunded:
                counts["unfunded"] += 1
            if row.outcome and not outcome:
                counts["withdrawn"] += 1
            updates.append((outcome, charged, row.serial))
            found.add(key)
        ledger.update_rows(connection, decisions, ("outcome", "charged"), updates)
        campaign.state.outcomes_stored += len(updates)
    counts["recorded"] += len(found)
    counts["unknown"] -= len(found)
