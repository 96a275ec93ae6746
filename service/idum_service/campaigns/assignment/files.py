"""Decide for a file of users. It is checked whole, then committed in chunks, so live calls go on.

A run that was cut short resumes when it is run again: those already decided cost nothing. They
still count as new, since no file has yet told anyone of their offers.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np
import polars as pl

from idum.allocation.conditions import TableFields, unknown_fields
from idum.allocation.money import UNIT
from idum.arrays import Flags
from idum.bundle.store import Store
from idum.drift.feed import FeedCheck, Signs
from idum.model import beside
from idum.scoring.scorer import Scorer
from idum.settings import settings
from idum.tables import Table
from idum.tables.ids import canonical_ids, check_distinct, user_ids
from idum_service.campaigns.assignment.fields import NoFeatures, table_fields
from idum_service.campaigns.assignment.id_checks import check_mailing
from idum_service.campaigns.assignment.run import Candidates, Run
from idum_service.campaigns.assignment.screening import unmet_fields
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.decision import Answer
from idum_service.campaigns.demand import NOBODY
from idum_service.campaigns.ledger.decisions import Known
from idum_service.campaigns.ledger.exclusions import accept_forms
from idum_service.campaigns.ledger.rows import DatedRow
from idum_service.campaigns.ledger.storage import Keyed, Ledger
from idum_service.campaigns.policy.appraisal import appraise
from idum_service.campaigns.policy.eligibility import Options
from idum_service.campaigns.policy.limit_pricing import KNOWN_ROWS
from idum_service.campaigns.policy.pipeline import Pending
from idum_service.campaigns.policy.randomisation import Draws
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
        later = [sample for share in shares for sample in share.later]
        for (row, batch), chunk, share in zip(batches, chunks, shares, strict=True):
            self.progress(f"Deciding row {row:,}")
            users = chunk.users()
            score = partial(_candidates, users, chunk, batch, fields, signs, unmet_fields(campaign))
            later = later[len(share.later) :]
            decided = run.assign(users, score, replace(pending, later=later))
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
        missing = unmet_fields(campaign)
        for row, batch in self.table.batches(CHUNK_USERS):
            self.progress(f"Checking row {row:,}")
            ids = user_ids(batch[column], row)
            keys = self.ledger.database.hashes(canonical_ids(ids).to_list())
            fields = TableFields(batch, row)
            missing = [name for name in missing if not fields.has(name)]
            standing = campaign.terms.standing(fields)
            if scorer and feed:
                matrix = scorer.encoder.frame(batch, row)
                scores = scorer(matrix)
                options = appraise(campaign, scorer.manifest, scores, standing)
                signs = feed.signs(matrix, scores.ood)
            else:
                options, signs = appraise(campaign, None, None, standing), None
            yield _Chunk(ids, pl.Series(keys, dtype=pl.Binary), options, signs)
        if missing:
            raise unknown_fields(missing, self.table.columns)

    def _checked(self, run: Run, campaign: Campaign, chunks: list[_Chunk]) -> list[Pending]:
        """Judge the ids whole. Returns each chunk's share of the demand."""
        ids = pl.concat(chunk.ids for chunk in chunks)
        check_distinct(ids)
        beside(ids[:0].rename(self.id), _frame([], []))  # The id's column may clash with ours.
        self._file = self.ledger.database.hashes([ids.str.join("\0").item()])[0].hex()
        seen = Known(campaign)
        if campaign.state.decided or campaign.excluded:
            users = {key: id for chunk in chunks for key, id in chunk.users().items()}
            seen = run.look(users)
            if not self.allow_unmatched:
                check_mailing(self.ledger, seen, users)
            if not self.dry_run:
                accept_forms(self.ledger, seen.campaign)
        return [_share(run, campaign, seen, chunk, KNOWN_ROWS // len(chunks)) for chunk in chunks]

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


def _share(run: Run, campaign: Campaign, seen: Known, chunk: _Chunk, rows: int) -> Pending:
    """A chunk's demand. With limits, it is also sampled in so many `rows`."""
    options = chunk.options
    top = campaign.state.top
    if not (seen.answers or campaign.terms.cooldown or campaign.terms.limits):
        return Pending(demand := options.demand(top), demand, NOBODY)
    keys = chunk.keys.to_list()

    def among(some: Container[bytes]) -> Flags:
        return np.array([key in some for key in keys], bool)

    options = options.barring(among(run.cooling(campaign, chunk.users())), "cooldown")
    new = ~among(seen.answers) | (among(seen.barred) & ~options.barred)
    again = among(seen.waiting)
    demand = options[new].demand(top)
    samples = []
    if campaign.terms.limits:
        sample = options.sample(Draws.of(keys, campaign.state.salt))
        samples.append(sample[new | again].thinned(max(rows, 100)))
    return Pending(demand, demand, options[again].without_doubt().demand(top), samples)


def _candidates(
    users: Keyed,
    chunk: _Chunk,
    batch: pl.DataFrame,
    fields: Callable[[pl.DataFrame], list[str]],
    signs: Signs | None,
    fields_met: Sequence[str],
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
        fields_met=fields_met,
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
