"""Decide for a file of users. It is checked whole, then committed in chunks, so live calls go on.

A run that was cut short resumes when it is run again: those already decided cost nothing.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from idum.allocation.money import UNIT
from idum.allocation.worth import Worth
from idum.arrays import Flags
from idum.ids import check_distinct, user_ids
from idum.model import beside
from idum.scorer import Scorer
from idum.settings import settings
from idum.store import Store
from idum.tables import Table, as_json
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.choosing import Answer, Mailing
from idum_service.campaigns.deciding import Candidates, check_pricing, decide, look
from idum_service.campaigns.ledger import Ledger
from idum_service.campaigns.pacing import Crowd

CHUNK_USERS = 20_000
SCHEMA = {"offer": pl.String, "cost": pl.Int64, "uplift": pl.Float64, "reason": pl.String}


@dataclass(frozen=True)
class _Chunk:
    ids: pl.Series
    worth: Worth
    ood: Flags
    undecided: Crowd


def assign_table(
    ledger: Ledger,
    store: Store,
    name: str,
    table: Table,
    id: str,
    dry_run: bool = False,
    progress: Callable[[str], None] = lambda _: None,
) -> Iterator[pl.DataFrame]:
    """One row for each user, in order, a chunk at a time. A chunk is durable before it is given."""
    campaign, column = ledger.settled(name), table.column(id)
    scorer = Scorer(store.open(campaign.model), settings().device)
    scorer.encoder.settle_moment(table)
    chunks = []
    for row, batch in table.batches(CHUNK_USERS):
        progress(f"Checking row {row:,}")
        chunks.append(_scored(ledger, campaign, scorer, batch, column, row))
    check_distinct(pl.concat(chunk.ids for chunk in chunks))
    # A clash of names is refused before anything is spent.
    beside(chunks[0].ids[:0].rename(id), pl.DataFrame(schema=SCHEMA))
    whole = ahead = sum((chunk.undecided for chunk in chunks[1:]), chunks[0].undecided)
    # A sorted file may have all its unusual users in one chunk, so each is given the whole's share.
    ood = sum(int(chunk.ood.sum()) for chunk in chunks) / sum(len(chunk.ood) for chunk in chunks)

    stored = 0
    for (row, batch), chunk in zip(table.batches(CHUNK_USERS), chunks, strict=True):
        progress(f"Deciding row {row:,}")
        ids = chunk.ids.to_list()
        keys = ledger.database.keys(ids)
        seen = look(ledger, name, keys, stored)
        check_pricing(campaign, seen.campaign)
        users = np.array([i for i, key in enumerate(keys) if key not in seen.answers], np.intp)
        places = users.tolist()
        features = as_json(scorer.encoder.columns(batch[users])).to_list()
        candidates = Candidates(
            [keys[i] for i in places],
            [ids[i] for i in places],
            features,
            chunk.worth[users],
            np.full(len(users), ood),
        )
        decided = decide(
            ledger,
            campaign if dry_run else seen.campaign,
            candidates,
            dry_run=dry_run,
            live=False,
            mailing=Mailing(whole, ahead),
        )
        ahead -= chunk.undecided
        stored += 0 if dry_run else len(decided.new)
        yield beside(
            chunk.ids.rename(id),
            _frame([seen.answers.get(key) or decided.answers[key] for key in keys]),
        )


def _scored(
    ledger: Ledger, campaign: Campaign, scorer: Scorer, batch: pl.DataFrame, column: str, row: int
) -> _Chunk:
    ids, scores = user_ids(batch[column], row), scorer(scorer.encoder.frame(batch, row))
    worth = Worth.of(scorer.manifest, scores, campaign.terms.offers, campaign.terms.value)
    gains = worth.gains
    if campaign.state.decided or campaign.state.excluded:
        keys = ledger.database.keys(ids.to_list())
        answers = look(ledger, campaign.name, keys).answers
        gains = gains[[key not in answers for key in keys]]
    return _Chunk(ids, worth, scores.ood, campaign.crowd(gains))


def _frame(answers: list[Answer]) -> pl.DataFrame:
    columns = dict(zip(SCHEMA, zip(*answers, strict=True), strict=True))
    return pl.DataFrame(columns, SCHEMA).with_columns(pl.col("cost") / UNIT)
