"""Decide for users and record it.

They are scored outside the transaction, and debited inside it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import sqlalchemy as sa

from idum.allocation.offer_values import OfferValues
from idum.arrays import Indices
from idum.drift.feed import Signs
from idum.errors import Conflict
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.ledger.reservations import confirm_releases
from idum_service.campaigns.ledger.storage import Keyed, Ledger
from idum_service.campaigns.policy.pipeline import (
    TURNED_AWAY,
    Answer,
    Choice,
    Mailing,
    choose,
)
from idum_service.campaigns.policy.reconsideration import choose_again
from idum_service.database.tables import decisions
from idum_service.features.store import absent, erase_decisions

_COLUMNS = (
    "key",
    "campaign",
    "decided",
    "model",
    *Answer._fields,
    "charged",
    "chances",
    "user_id",
    "features",
    "intended",
)
_replace = decisions.update().where(decisions.c.serial == sa.bindparam("row"))


class Repriced(Conflict):
    """The campaign changed its model or its offers while these users were being scored."""


@dataclass(frozen=True)
class Candidates:
    """Distinct users who are scored, and needed a decision when the campaign was last read."""

    keys: Sequence[bytes]
    ids: Sequence[str]
    features: Sequence[str]
    """As JSON."""
    worth: OfferValues
    signs: Signs
    looked_up: Sequence[str] = ()
    """The ids of those whose features came from the store."""


@dataclass(frozen=True)
class Decided:
    campaign: Campaign
    answers: dict[bytes, Answer]
    waiting: dict[bytes, int] = field(default_factory=dict)
    """Those of `answers` who are to be considered again, each with their decision's serial."""
    new: set[bytes] = field(default_factory=set)

    def needs_score(self, key: bytes) -> bool:
        return key not in self.answers or key in self.waiting


def check_pricing(before: Campaign, now: Campaign) -> None:
    if now.pricing != before.pricing:
        raise Repriced("The campaign's model or offers changed meanwhile. Run this again.")


def look(
    ledger: Ledger, name: str, users: Keyed, others: int = 0, reconsider: bool = False
) -> Decided:
    """Read the campaign, and the stored decision or exclusion of each user who has one."""
    with ledger.database.reading() as connection:
        campaign = ledger.read(connection, name)
        return _known(ledger, connection, campaign, users, others, reconsider)


def decide(
    ledger: Ledger,
    seen: Decided,
    candidates: Candidates,
    *,
    dry_run: bool,
    live: bool,
    mailing: Mailing | None = None,
    date: float | None = None,
) -> Decided:
    """All or nothing. `seen` is what `look` gave; a dry run changes only its campaign.

    A mailing's chunks share one `date`. Without it, the decisions are dated now.
    """
    if dry_run or not candidates.keys:
        return _decide(seen, candidates, ledger.clock(), live, mailing)[0]
    looked_up = set(candidates.looked_up)
    with ledger.locked(seen.campaign.name) as (connection, campaign):
        check_pricing(seen.campaign, campaign)
        now = ledger.clock()
        confirm_releases(campaign, now)
        deleted_meanwhile = absent(connection, [id for id in candidates.ids if id in looked_up])
        # No user's decision is ever removed, so an equal count means that there are no new ones.
        grown = campaign.state.decided != seen.campaign.state.decided
        known = Decided(campaign, {})
        if grown or campaign.state.excluded or seen.waiting:
            users = dict(zip(candidates.keys, candidates.ids, strict=True))
            known = _known(ledger, connection, campaign, users, 0, bool(seen.waiting))
        decided, choices = _decide(known, candidates, now, live, mailing)
        if choices:
            _store(ledger, connection, known, candidates, choices, date or campaign.stamp(now))
        # A user who was deleted since the lookup must not come back with their decision.
        for id in deleted_meanwhile:
            erase_decisions(ledger.database, connection, id)
    return replace(decided, answers=seen.answers | decided.answers)


def _known(
    ledger: Ledger,
    connection: sa.Connection,
    campaign: Campaign,
    users: Keyed,
    others: int,
    reconsider: bool,
) -> Decided:
    answers = ledger.answers(connection, campaign, users, others)
    if closure := campaign.closure(ledger.clock()):
        return Decided(campaign, dict.fromkeys(users, Answer(None, 0, None, closure)) | answers)
    if not reconsider:
        return Decided(campaign, answers)
    asked = {key: users[key] for key, answer in answers.items() if answer.reason in TURNED_AWAY}
    columns = ("serial", "reason", "user_id", "outcome")
    rows = ledger.lookup(connection, decisions, columns, campaign, asked)
    # An erased user must stay so, and an offer cannot cause an outcome that has already come.
    waiting = {
        key: row.serial
        for key, row in rows
        if row.key == key and row.reason in TURNED_AWAY and row.user_id and not row.outcome
    }
    return Decided(campaign, answers, waiting)


def _decide(
    known: Decided, candidates: Candidates, now: float, live: bool, mailing: Mailing | None
) -> tuple[Decided, dict[int, Choice]]:
    """The answers, and each new choice by its place among the candidates."""
    campaign, keys, worth = known.campaign, candidates.keys, candidates.worth
    new = [i for i, key in enumerate(keys) if key not in known.answers]
    again = [i for i, key in enumerate(keys) if key in known.waiting]
    if (scored := new + again) and not campaign.closure(now):
        campaign.watch_feed(candidates.signs, len(scored), now)
    if closure := campaign.closure(now):
        closed = dict.fromkeys(keys, Answer(None, 0, None, closure))
        return Decided(campaign, closed | known.answers), {}

    choices: dict[int, Choice] = {}
    if again and mailing is None:
        crowd = campaign.crowd(worth.gains[new])
        mailing = Mailing(crowd, crowd, campaign.crowd(worth.gains[again]))
    if new:
        chosen = choose(campaign, [keys[i] for i in new], worth[_places(new)], now, mailing, live)
        choices = dict(zip(new, chosen, strict=True))
    if again and mailing:
        rest = replace(mailing, ahead=mailing.ahead - campaign.crowd(worth.gains[new]))
        their_keys = [keys[i] for i in again]
        second = choose_again(campaign, their_keys, worth[_places(again)], now, rest, live)
        choices |= {again[place]: choice for place, choice in second.items()}
    answers = {keys[i]: choice.answer for i, choice in choices.items()}
    return Decided(campaign, known.answers | answers, known.waiting, set(answers)), choices


def _places(places: list[int]) -> Indices:
    return np.array(places, np.intp)


def _store(
    ledger: Ledger,
    connection: sa.Connection,
    known: Decided,
    candidates: Candidates,
    choices: dict[int, Choice],
    date: float,
) -> None:
    campaign, added, replaced = known.campaign, [], []
    for i, (answer, chances, intended) in choices.items():
        key = candidates.keys[i]
        row = (key, campaign.id, date, campaign.model, *answer, answer.cost, chances)
        whole = (*row, candidates.ids[i], candidates.features[i], intended)
        if key in known.waiting:  # Their outcome window starts again.
            second = {"row": known.waiting[key], "reconsidered": True, "outcome": None}
            replaced.append(dict(zip(_COLUMNS, whole, strict=True)) | second)
        else:
            added.append(whole)
    ledger.database.insert_rows(connection, decisions, _COLUMNS, added)
    if replaced:
        connection.execute(_replace, replaced)
