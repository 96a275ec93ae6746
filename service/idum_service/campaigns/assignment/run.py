"""The one way from users to stored decisions, for requests and for files.

Users are looked up and scored outside any transaction. Then the campaign is locked, and what may
have changed meanwhile is read again, so that each decision commits with its debit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from idum.drift.feed import Signs
from idum.errors import Conflict
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.decision import Decision
from idum_service.campaigns.ledger import decisions
from idum_service.campaigns.ledger.decisions import Known
from idum_service.campaigns.ledger.reservations import confirm_releases
from idum_service.campaigns.ledger.storage import Keyed, Ledger
from idum_service.campaigns.policy.eligibility import Options
from idum_service.campaigns.policy.pipeline import Pending, choose, choose_again
from idum_service.features.store import absent, erase_decisions


class StaleScores(Conflict):
    """The campaign changed its model or its offers while these users were being scored."""


@dataclass(frozen=True)
class Candidates:
    """Distinct users who are scored, and needed a decision when the campaign was last read."""

    keys: Sequence[bytes]
    ids: Sequence[str]
    features: Sequence[str]
    """As JSON."""
    options: Options
    signs: Signs | None
    """None with no model."""
    looked_up: Sequence[str] = ()
    """Ids whose features came from the store."""


@dataclass
class Run:
    """Requests that share one commit, or a file with a commit for each chunk."""

    ledger: Ledger
    name: str
    dry_run: bool
    reconsider: bool
    live: bool
    """Its users show the pace of arrivals. A mailing's do not."""
    scored_for: Campaign | None = None
    """The campaign as it was, if users were scored beforehand. A dry run spends from this copy."""
    date: float | None = None
    """For all its decisions. Without it, each is dated when it is made."""
    _added: int = 0

    def look(self, users: Keyed) -> Known:
        """Read the campaign, and the stored decision or exclusion of each user who has one."""
        with self.ledger.database.reading() as connection:
            campaign = self.ledger.read(connection, self.name)
            return decisions.read_known(
                self.ledger, connection, campaign, users, self.reconsider, self._added
            )

    def assign(
        self, users: Keyed, score: Callable[[Known], Candidates], pending: Pending | None = None
    ) -> Known:
        """Answer users whom this run has not met before, all or nothing.

        `score` is told what is known of them, and gives those who need a decision.
        """
        seen = self.look(users)
        if self.scored_for:
            _check_fresh(self.scored_for, seen.campaign)
            if self.dry_run:
                seen = replace(seen, campaign=self.scored_for)
        candidates = score(seen)
        if self.dry_run or not candidates.keys:
            return self._decide(seen, candidates, self.ledger.clock(), pending)[0]
        decided = self._commit(seen, candidates, pending)
        self._added += len(decided.new.difference(seen.waiting))
        return replace(decided, answers=seen.answers | decided.answers)

    def _commit(self, seen: Known, candidates: Candidates, pending: Pending | None) -> Known:
        ledger = self.ledger
        keys, ids, features = candidates.keys, candidates.ids, candidates.features
        with ledger.locked(self.name) as (connection, campaign):
            _check_fresh(seen.campaign, campaign)
            now = ledger.clock()
            confirm_releases(campaign, now)
            looked_up = set(candidates.looked_up)
            deleted_meanwhile = absent(connection, [id for id in ids if id in looked_up])
            known = Known(campaign)
            # No decision is ever removed, so an equal count means that there are no new ones.
            grown = campaign.state.decided != seen.campaign.state.decided
            if grown or campaign.excluded or seen.waiting:
                users = dict(zip(keys, ids, strict=True))
                known = decisions.read_known(
                    ledger, connection, campaign, users, bool(seen.waiting)
                )
            decided, chosen = self._decide(known, candidates, now, pending)
            if chosen:
                date = self.date or campaign.stamp(now)
                rows = (
                    decisions.new_row(campaign, keys[i], ids[i], features[i], decision, date)
                    for i, decision in chosen.items()
                )
                decisions.write(ledger, connection, known, rows)
            # A user who was deleted since the lookup must not come back with their decision.
            for id in deleted_meanwhile:
                erase_decisions(ledger.database, connection, id)
        return decided

    def _decide(
        self, known: Known, candidates: Candidates, now: float, pending: Pending | None
    ) -> tuple[Known, dict[int, Decision]]:
        """All the answers, and each new decision by its index among the candidates."""
        campaign = known.campaign
        keys = candidates.keys
        new = [i for i, key in enumerate(keys) if key not in known.answers]
        again = [i for i, key in enumerate(keys) if key in known.waiting]
        if (new or again) and candidates.signs and not campaign.closure(now):
            campaign.watch_feed(candidates.signs, len(new) + len(again), now)
        if closure := campaign.closure(now):
            return known.closed(keys, closure), {}

        newcomers = _Some.of(candidates, new)
        waiting = _Some.of(candidates, again) if again else None
        top = campaign.state.top
        if waiting and not pending:
            demand = newcomers.options.demand(top)
            pending = Pending(demand, demand, waiting.options.without_doubt().demand(top))
        chosen: dict[int, Decision] = {}
        if new:
            first = choose(campaign, newcomers.keys, newcomers.options, now, pending, self.live)
            chosen |= {new[i]: decision for i, decision in first.items()}
        if waiting and pending:
            rest = replace(pending, ahead=pending.ahead - newcomers.options.demand(top))
            second = choose_again(campaign, waiting.keys, waiting.options, now, rest, self.live)
            chosen |= {again[i]: decision for i, decision in second.items()}
        answers = {keys[i]: decision for i, decision in chosen.items()}
        return Known(campaign, known.answers | answers, known.waiting, set(answers)), chosen


@dataclass(slots=True)
class _Some:
    """Some of the candidates."""

    keys: Sequence[bytes]
    options: Options

    @classmethod
    def of(cls, candidates: Candidates, indices: list[int]) -> Self:
        if len(indices) == len(candidates.keys):
            return cls(candidates.keys, candidates.options)
        options = candidates.options[np.array(indices, np.intp)]
        return cls([candidates.keys[i] for i in indices], options)


def _check_fresh(scored_for: Campaign, now: Campaign) -> None:
    if now.valuation != scored_for.valuation:
        raise StaleScores("The campaign's model or offers changed meanwhile. Run this again.")
