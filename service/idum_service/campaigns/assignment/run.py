"""The one way from users to stored decisions, for requests and for files.

Users are looked up and scored outside any transaction. Then the campaign is locked, and what may
have changed meanwhile is read again, so that each decision commits with its debit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import sqlalchemy as sa

from idum.drift.feed import Signs
from idum.errors import Conflict
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.decision import BARRED, Decision
from idum_service.campaigns.ledger import cooldown, decisions
from idum_service.campaigns.ledger.decisions import Known
from idum_service.campaigns.ledger.limit_use import recent_users
from idum_service.campaigns.ledger.reservations import confirm_releases
from idum_service.campaigns.ledger.storage import Keyed, Ledger
from idum_service.campaigns.policy.eligibility import Options
from idum_service.campaigns.policy.limit_pricing import KNOWN_ROWS
from idum_service.campaigns.policy.pipeline import Call, Pending, choose, choose_again
from idum_service.campaigns.policy.randomisation import Draws
from idum_service.features.store import absent, erase_decisions


class StaleScores(Conflict):
    """The campaign changed its model, offers or conditions while these users were being scored."""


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
    fields_met: Sequence[str] = ()
    """Fields that the conditions name, and that these are the first users to have."""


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

    def cooling(self, campaign: Campaign, users: Keyed) -> set[bytes]:
        """Those who are in their cooldown."""
        with self.ledger.database.reading() as connection:
            date = self.date or self.ledger.clock()
            return cooldown.cooling(self.ledger, connection, campaign, users, date)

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
            with self.ledger.database.reading() as connection:
                return self._decide(connection, seen, candidates, self.ledger.clock(), pending)[0]
        decided = self._commit(seen, candidates, pending)
        self._added += len(decided.new.difference(seen.waiting, seen.barred))
        return replace(decided, answers=seen.answers | decided.answers)

    def _commit(self, seen: Known, candidates: Candidates, pending: Pending | None) -> Known:
        ledger = self.ledger
        keys, ids, features = candidates.keys, candidates.ids, candidates.features
        with ledger.locked(self.name) as (connection, campaign):
            _check_fresh(seen.campaign, campaign)
            cooldown.take_turns(connection, campaign)
            now = ledger.clock()
            confirm_releases(campaign, now)
            looked_up = set(candidates.looked_up)
            deleted_meanwhile = absent(connection, [id for id in ids if id in looked_up])
            known = Known(campaign)
            # No decision is ever removed, so an equal count means that there are no new ones.
            grown = campaign.state.decided != seen.campaign.state.decided
            if grown or campaign.excluded or seen.waiting or seen.barred:
                users = dict(zip(keys, ids, strict=True))
                known = decisions.read_known(
                    ledger, connection, campaign, users, bool(seen.waiting)
                )
            decided, chosen = self._decide(connection, known, candidates, now, pending)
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
        self,
        connection: sa.Connection,
        known: Known,
        candidates: Candidates,
        now: float,
        pending: Pending | None,
    ) -> tuple[Known, dict[int, Decision]]:
        """All the answers, and each new decision by its index among the candidates."""
        campaign = known.campaign
        state = campaign.state
        keys = candidates.keys
        call = Call(
            now,
            self.date or campaign.date_at(now),
            self.live,
            partial(recent_users, connection, campaign),
        )
        candidates = self._cooled(connection, campaign, candidates, call.date)
        reasons = candidates.options.ruled_out
        passing = {
            key for i, key in enumerate(keys) if key in known.barred and reasons[i] not in BARRED
        }
        new = [i for i, key in enumerate(keys) if key not in known.answers or key in passing]
        again = [i for i, key in enumerate(keys) if key in known.waiting]
        if (new or again) and candidates.signs and not campaign.closure(now):
            campaign.watch_feed(candidates.signs, len(new) + len(again), now)
        if closure := campaign.closure(now):
            return known.closed(keys, closure), {}

        state.fields_met = sorted({*state.fields_met, *candidates.fields_met})
        # Those who now pass were counted when they were kept out.
        state.decided -= len(passing)
        state.barred -= len(passing)
        if campaign.terms.limits:
            campaign.forget_past_periods(now)
            if call.date < state.counted_from:
                raise Conflict("This run began in a period that is long over. Run it again.")
        newcomers = _Some.of(candidates, new)
        waiting = _Some.of(candidates, again) if again else None
        if waiting and not pending:
            demand = newcomers.options.demand(state.top)
            pending = Pending(demand, demand, waiting.options.without_doubt().demand(state.top))
        chosen: dict[int, Decision] = {}
        if new:
            before = waiting.after(pending, campaign) if waiting and pending else pending
            first = choose(campaign, newcomers.keys, newcomers.options, call, before)
            chosen |= {new[i]: decision for i, decision in first.items()}
        if waiting and pending:
            rest = replace(pending, ahead=pending.ahead - newcomers.options.demand(state.top))
            second = choose_again(campaign, waiting.keys, waiting.options, call, rest)
            chosen |= {again[i]: decision for i, decision in second.items()}
        answers = {keys[i]: decision for i, decision in chosen.items()}
        return replace(known, answers=known.answers | answers, new=set(answers)), chosen

    def _cooled(
        self, connection: sa.Connection, campaign: Campaign, candidates: Candidates, date: float
    ) -> Candidates:
        if not campaign.terms.cooldown:
            return candidates
        users = dict(zip(candidates.keys, candidates.ids, strict=True))
        cooling = cooldown.cooling(self.ledger, connection, campaign, users, date)
        barred = np.array([key in cooling for key in users], bool)
        return replace(candidates, options=candidates.options.barring(barred, "cooldown"))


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

    def after(self, pending: Pending, campaign: Campaign) -> Pending:
        """With these users among those whose turn comes later."""
        if not campaign.terms.limits:
            return pending
        sample = self.options.without_doubt().sample(Draws.of(self.keys, campaign.state.salt))
        return replace(pending, later=[*pending.later, sample.thinned(KNOWN_ROWS)])


def _check_fresh(scored_for: Campaign, now: Campaign) -> None:
    if now.valuation != scored_for.valuation:
        raise StaleScores("The campaign's model or terms changed meanwhile. Run this again.")
