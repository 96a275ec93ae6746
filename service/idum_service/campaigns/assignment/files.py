"""Decide for a file of users. It is checked whole, then committed in chunks, so live calls go on.

A run that was cut short resumes when it is run again: those already decided cost nothing. They
still count as new, since no file has yet told anyone of their offers.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np
import polars as pl

from idum.allocation.money import UNIT
from idum.bundle.store import Store
from idum.drift.feed import FeedCheck, Signs
from idum.model import beside
from idum.scoring.scorer import Scorer
from idum.settings import settings
from idum.tables import Table
from idum.tables.ids import canonical_ids, check_distinct, user_ids
from idum_service.campaigns.assignment.fields import NoFeatures, table_fields
from idum_service.campaigns.assignment.id_checks import accept_forms, check_mailing
from idum_service.campaigns.assignment.run import Candidates, Run
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.decision import Answer
from idum_service.campaigns.demand import NOBODY
from idum_service.campaigns.ledger.decisions import Known
from idum_service.campaigns.ledger.rows import DatedRow
from idum_service.campaigns.ledger.storage import Keyed, Ledger
from idum_service.campaigns.policy.appraisal import blank_options, options_from
from idum_service.campaigns.policy.eligibility import Options
from idum_service.campaigns.policy.pipeline import Pending
from idum_service.database.tables import decisions

CHUNK_USERS = 20_000


@dataclass(frozen=True)
class _Chunk:
    """Some scored rows. They are kept in columns, since a file may have millions."""

    ids: pl.Series
    keys: pl.Series
    options: Options
    signs: Signs | None

    def users(self) -> Keyed:
        return dict(zip(self.keys.to_list(), self.ids.to_list(), strict=True))


@dataclass
class FileRun:
    """One run of a file through a campaign."""

    ledger: Ledger
    store: Store
    name: str
    table: Table
    id: str
    dry_run: bool = False
    reconsider: bool = False
    allow_unmatched: bool = False
    progress: Callable[[str], None] = lambda _: None
    _file: str = ""
    """A hash of the file's ids, by which a later run knows it."""

    def batches(self) -> Iterator[pl.DataFrame]:
        """A row for each user, in order, a chunk at a time. A chunk is durable when it is given."""
        campaign = self.ledger.settled(self.name)
        run = Run(
            self.ledger, self.name, self.dry_run, self.reconsider, live=False, scored_for=campaign
        )
        scorer = None
        if campaign.model:
            scorer = Scorer(self.store.open(campaign.model), settings().device)
        encoder = scorer.encoder if scorer else NoFeatures()
        encoder.settle_moment(self.table)
        chunks = list(self._scored(campaign, scorer))
        shares = self._checked(run, campaign, chunks)
        whole = sum((share.whole for share in shares), NOBODY)
        pending = Pending(whole, whole, sum((share.waiting for share in shares), NOBODY))
        # A sorted file may have all its unusual users in one chunk, so each has the whole's share.
        parts = [chunk.signs for chunk in chunks if chunk.signs]
        signs = Signs.pooled(parts, [len(chunk.ids) for chunk in chunks]) if parts else None
        fields = partial(table_fields, encoder=encoder, id=self.table.column(self.id))
        cut_short = self._begin(run)

        batches = self.table.batches(CHUNK_USERS)
        for (row, batch), chunk, share in zip(batches, chunks, shares, strict=True):
            self.progress(f"Deciding row {row:,}")
            users = chunk.users()
            score = partial(_candidates, users, chunk, batch, fields, signs)
            decided = run.assign(users, score, pending)
            pending = Pending(whole, pending.ahead - share.ahead, pending.waiting - share.waiting)
            new = decided.new | self._decided_on(cut_short, campaign, users)
            answers = _frame([decided.answers[key] for key in users], [key in new for key in users])
            yield beside(chunk.ids.rename(self.id), answers)

    def finish(self) -> None:
        """Call this once the answers are safely handed over. From then on they are repeats."""
        if not self.dry_run:
            with self.ledger.locked(self.name) as (_, campaign):
                campaign.state.unfinished.pop(self._file, None)

    def _scored(self, campaign: Campaign, scorer: Scorer | None) -> Iterator[_Chunk]:
        column = self.table.column(self.id)
        feed = scorer and FeedCheck(scorer)
        for row, batch in self.table.batches(CHUNK_USERS):
            self.progress(f"Checking row {row:,}")
            ids = user_ids(batch[column], row)
            keys = self.ledger.database.hashes(canonical_ids(ids).to_list())
            if scorer and feed:
                matrix = scorer.encoder.frame(batch, row)
                scores = scorer(matrix)
                boldness = campaign.state.boldness
                options = options_from(scorer.manifest, scores, campaign.terms, boldness)
                signs = feed.signs(matrix, scores.ood)
            else:
                options, signs = blank_options(len(batch), campaign.terms), None
            yield _Chunk(ids, pl.Series(keys, dtype=pl.Binary), options, signs)

    def _checked(self, run: Run, campaign: Campaign, chunks: list[_Chunk]) -> list[Pending]:
        """Judge the ids whole. Returns each chunk's share of the demand."""
        ids = pl.concat(chunk.ids for chunk in chunks)
        check_distinct(ids)
        beside(ids[:0].rename(self.id), _frame([], []))  # The id's column may clash with ours.
        self._file = self.ledger.database.hashes([ids.str.join("\0").item()])[0].hex()
        top = campaign.state.top
        if not (campaign.state.decided or campaign.excluded):
            demands = [chunk.options.demand(top) for chunk in chunks]
            return [Pending(demand, demand, NOBODY) for demand in demands]

        users = {key: id for chunk in chunks for key, id in chunk.users().items()}
        seen = run.look(users)
        if not self.allow_unmatched:
            check_mailing(self.ledger, seen, users)
        if not self.dry_run:
            accept_forms(self.ledger, seen.campaign)
        ends = np.cumsum([len(chunk.ids) for chunk in chunks])[:-1]
        undecided = np.split(np.array([key not in seen.answers for key in users], bool), ends)
        waiting = np.split(np.array([key in seen.waiting for key in users], bool), ends)
        shares = []
        for chunk, new, again in zip(chunks, undecided, waiting, strict=True):
            demand = chunk.options[new].demand(top)
            turned_away = chunk.options[again].without_doubt()
            shares.append(Pending(demand, demand, turned_away.demand(top)))
        return shares

    def _begin(self, run: Run) -> list[float]:
        """Date this run. Returns the dates of the file's earlier runs that were cut short."""
        if self.dry_run:
            return self.ledger.settled(self.name).state.unfinished.get(self._file, [])
        with self.ledger.locked(self.name) as (_, campaign):
            run.date = campaign.stamp(self.ledger.clock())
            cut_short = campaign.state.unfinished.get(self._file, [])
            campaign.state.unfinished[self._file] = [*cut_short, run.date]
        return cut_short

    def _decided_on(self, dates: list[float], campaign: Campaign, users: Keyed) -> set[bytes]:
        if not dates:
            return set()
        with self.ledger.database.reading() as connection:
            rows = self.ledger.lookup(connection, decisions, DatedRow, campaign, users)
            return {key for key, row in rows if row.decided in dates}


def _candidates(
    users: Keyed,
    chunk: _Chunk,
    batch: pl.DataFrame,
    fields: Callable[[pl.DataFrame], list[str]],
    signs: Signs | None,
    seen: Known,
) -> Candidates:
    needed = [seen.needs_decision(key) for key in users]
    rows = np.flatnonzero(needed)
    return Candidates(
        keys=list(compress(users, needed)),
        ids=list(compress(users.values(), needed)),
        features=fields(batch[rows]),
        options=chunk.options[rows],
        signs=signs,
    )


def _frame(answers: Sequence[Answer], new: Sequence[bool]) -> pl.DataFrame:
    columns = [
        pl.Series("offer", [answer.offer for answer in answers], pl.String),
        pl.Series("cost", [answer.cost for answer in answers], pl.Int64),
        pl.Series("uplift", [answer.offer_uplift for answer in answers], pl.Float64),
        pl.Series("reason", [answer.reason for answer in answers], pl.String),
        pl.Series("new", new, pl.Boolean),
    ]
    return pl.DataFrame(columns).with_columns(
        pl.col("cost") / UNIT, pl.col("new") & (pl.col("reason") != "excluded")
    )
