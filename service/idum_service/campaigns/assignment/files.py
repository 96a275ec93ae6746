"""Decide for a file of users. It is checked whole, then committed in chunks, so live calls go on.

A run that was cut short resumes when it is run again: those already decided cost nothing. They
still count as new, since no file has yet told anyone of their offers.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from idum.allocation.money import UNIT
from idum.allocation.offer_values import OfferValues
from idum.bundle.store import Store
from idum.drift.feed import FeedCheck, Signs
from idum.model import beside
from idum.scoring.scorer import Scorer
from idum.settings import settings
from idum.tables import Table, as_json
from idum.tables.ids import check_distinct, user_ids
from idum_service.campaigns.assignment.batches import Candidates, check_pricing, decide, look
from idum_service.campaigns.assignment.id_checks import accept_forms, check_mailing
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.demand import NOBODY
from idum_service.campaigns.ledger.storage import Keyed, Ledger
from idum_service.campaigns.policy.pipeline import Answer, Mailing
from idum_service.database.tables import decisions

CHUNK_USERS = 20_000
ANSWER = {"offer": pl.String, "cost": pl.Int64, "uplift": pl.Float64, "reason": pl.String}


@dataclass(frozen=True)
class _Chunk:
    ids: pl.Series
    worth: OfferValues
    signs: Signs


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
        ledger, campaign = self.ledger, self.ledger.settled(self.name)
        scorer = Scorer(self.store.open(campaign.model), settings().device)
        scorer.encoder.settle_moment(self.table)
        chunks = list(self._scored(campaign, scorer))
        shares = self._checked(campaign, chunks)
        whole = sum((share.whole for share in shares), NOBODY)
        mailing = Mailing(whole, whole, sum((share.waiting for share in shares), NOBODY))
        # A sorted file may have all its unusual users in one chunk, so each has the whole's share.
        signs = Signs.pooled([c.signs for c in chunks], [len(c.ids) for c in chunks])
        date, cut_short = self._begin()

        stored = 0
        for (row, batch), chunk, share in zip(
            self.table.batches(CHUNK_USERS), chunks, shares, strict=True
        ):
            self.progress(f"Deciding row {row:,}")
            users = ledger.database.keyed(chunk.ids.to_list())
            keys = list(users)
            seen = look(ledger, self.name, users, stored, self.reconsider)
            check_pricing(campaign, seen.campaign)
            places = np.flatnonzero([seen.needs_score(key) for key in keys])
            candidates = Candidates(
                [keys[i] for i in places.tolist()],
                chunk.ids[places].to_list(),
                as_json(scorer.encoder.columns(batch[places])).to_list(),
                chunk.worth[places],
                signs,
            )
            decided = decide(
                ledger,
                replace(seen, campaign=campaign) if self.dry_run else seen,
                candidates,
                dry_run=self.dry_run,
                live=False,
                mailing=mailing,
                date=date,
            )
            mailing = Mailing(whole, mailing.ahead - share.ahead, mailing.waiting - share.waiting)
            stored += 0 if self.dry_run else len(decided.new - seen.waiting.keys())
            new = decided.new | self._decided_on(cut_short, seen.campaign, users)
            answers = [decided.answers[key] for key in keys]
            yield beside(chunk.ids.rename(self.id), _frame(answers, [key in new for key in keys]))

    def finish(self) -> None:
        """Call this once the answers are safely handed over. From then on they are repeats."""
        if not self.dry_run:
            with self.ledger.locked(self.name) as (_, campaign):
                campaign.state.unfinished.pop(self._file, None)

    def _scored(self, campaign: Campaign, scorer: Scorer) -> Iterator[_Chunk]:
        column, terms = self.table.column(self.id), campaign.terms
        feed = FeedCheck(scorer)
        for row, batch in self.table.batches(CHUNK_USERS):
            self.progress(f"Checking row {row:,}")
            ids = user_ids(batch[column], row)
            matrix = scorer.encoder.frame(batch, row)
            scores = scorer(matrix)
            worth = OfferValues.of(scorer.manifest, scores, terms.offers, terms.value)
            yield _Chunk(ids, worth, feed.signs(matrix, scores.ood))

    def _checked(self, campaign: Campaign, chunks: list[_Chunk]) -> list[Mailing]:
        """Judge the ids whole. Returns each chunk's share of the demand."""
        ids = pl.concat(chunk.ids for chunk in chunks)
        check_distinct(ids)
        beside(ids[:0].rename(self.id), _frame([], []))  # The id's column may clash with ours.
        self._file = self.ledger.database.hashes([ids.str.join("\0").item()])[0].hex()
        if not (campaign.state.decided or campaign.state.excluded):
            crowds = [campaign.crowd(chunk.worth.gains) for chunk in chunks]
            return [Mailing(crowd, crowd, NOBODY) for crowd in crowds]

        users = self.ledger.database.keyed(ids.to_list())
        seen = look(self.ledger, self.name, users, reconsider=self.reconsider)
        if not self.allow_unmatched:
            check_mailing(self.ledger, seen, users)
        if not self.dry_run:
            accept_forms(self.ledger, seen)
        ends = np.cumsum([len(chunk.ids) for chunk in chunks])[:-1]
        undecided = np.split(np.array([key not in seen.answers for key in users]), ends)
        waiting = np.split(np.array([key in seen.waiting for key in users]), ends)
        shares = []
        for chunk, new, again in zip(chunks, undecided, waiting, strict=True):
            crowd = campaign.crowd(chunk.worth.gains[new])
            shares.append(Mailing(crowd, crowd, campaign.crowd(chunk.worth.gains[again])))
        return shares

    def _begin(self) -> tuple[float | None, list[float]]:
        """The date of this run's decisions, and those of the file's runs that were cut short."""
        if self.dry_run:
            return None, self.ledger.settled(self.name).state.unfinished.get(self._file, [])
        with self.ledger.locked(self.name) as (_, campaign):
            date = campaign.stamp(self.ledger.clock())
            cut_short = campaign.state.unfinished.get(self._file, [])
            campaign.state.unfinished[self._file] = [*cut_short, date]
        return date, cut_short

    def _decided_on(self, dates: list[float], campaign: Campaign, users: Keyed) -> set[bytes]:
        if not dates:
            return set()
        with self.ledger.database.reading() as connection:
            rows = self.ledger.lookup(connection, decisions, ["decided"], campaign, users)
            return {key for key, row in rows if row.decided in dates}


def _frame(answers: list[Answer], new: list[bool]) -> pl.DataFrame:
    columns = dict(zip(ANSWER, zip(*answers, strict=True), strict=False))
    return pl.DataFrame(columns or None, ANSWER).with_columns(
        pl.col("cost") / UNIT,
        new=pl.Series(new, dtype=pl.Boolean) & (pl.col("reason") != "excluded"),
    )
