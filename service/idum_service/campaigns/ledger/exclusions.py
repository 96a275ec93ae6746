"""Users who must get nothing, and the checks that the list really names them.

Each campaign has a list, and one more holds for all campaigns, present and future.

A list is often loaded before any user is known, and only its hashes are kept. So it is judged
twice: against the users known when it is loaded, and against the users who then arrive.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import sqlalchemy as sa

from idum.errors import quoted
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.ledger.rows import AlikeRow, AnswerRow, KeyRow
from idum_service.campaigns.ledger.storage import Keyed, Ledger, Scope
from idum_service.campaigns.shared_list import ALL_CAMPAIGNS, SharedList
from idum_service.campaigns.state import State
from idum_service.database import joins
from idum_service.database.tables import decisions, exclusions
from idum_service.features.store import absent, some_stored

NearMisses = dict[bytes, set[bytes]]
"""The users who nearly spell an excluded id, each with the keys of the ids so spelt."""
_remove = exclusions.delete().where(
    exclusions.c.key == sa.bindparam("user"), exclusions.c.campaign == sa.bindparam("of")
)


@dataclass(frozen=True)
class Listed:
    """What came of a change to a list."""

    excluded: int
    """The ids that are now on it."""
    unmatched: Sequence[str]
    """Ids added that no known user has, or ids to remove that were not on the list."""
    offered: int = 0
    """Users added who had been given an offer already."""


def exclude(
    ledger: Ledger, name: str | None, ids: Sequence[str], allow_unmatched: bool = False
) -> Listed:
    """Add users to a campaign's list or, with no `name`, to that of all campaigns.

    An earlier decision stays in the ledger, with its cost, but is no longer given out.
    """
    users = ledger.database.keyed(ids)
    campaigns = ledger.all() if name is None else [ledger.settled(name)]
    with ledger.database.reading() as connection:
        rows = list(ledger.lookup(connection, decisions, AnswerRow, Scope.of(*campaigns), users))
        decided = {key for key, _ in rows}
        unknown = sorted(absent(connection, [users[key] for key in users.keys() - decided]))
        known = []
        if len(unknown) >= joins.FEWEST_NEAR_MISSES:
            known = ledger.some_decided(connection, *campaigns) + some_stored(connection)
    if not allow_unmatched:
        joins.check_join(list(users.values()), unknown, known, "this database")
    form = joins.common_form(ids)
    met = allow_unmatched or len(unknown) < len(users) or joins.has_form(known, form or "")

    with _locked(ledger, name) as (connection, scope, state):
        added = ledger.database.keyed(ledger.missing(connection, exclusions, scope, users))
        alike = ledger.database.hashes(map(joins.loosely, added.values()))
        new = [(key, *scope.ids, loose) for key, loose in zip(added, alike, strict=True)]
        ledger.database.insert_rows(connection, exclusions, ("key", "campaign", "alike"), new)
        state.excluded += len(new)
        others = [unmet for unmet in state.unmet_forms if unmet != form]
        if form and (met or new):
            state.unmet_forms = others if met else [*others, form]
    return Listed(state.excluded, unknown, len({key for key, row in rows if row.offer}))


def readmit(
    ledger: Ledger, name: str | None, ids: Sequence[str], allow_unmatched: bool = False
) -> Listed:
    """Take users off a campaign's list or, with no `name`, off that of all campaigns."""
    users = ledger.database.keyed(ids)
    with _locked(ledger, name) as (connection, scope, state):
        found = list(ledger.lookup(connection, exclusions, KeyRow, scope, users))
        if found:
            connection.execute(_remove, [{"user": row.key, "of": scope.ids[0]} for _, row in found])
        elif not allow_unmatched:
            whose = "all campaigns" if name is None else quoted(name)
            raise joins.Unmatched(
                f"None of the {len(users):,} ids is on the exclusion list of {whose}."
            )
        removed = {key for key, _ in found}
        state.excluded -= len(found)
        gone = joins.common_form([users[key] for key in removed])
        state.unmet_forms = [form for form in state.unmet_forms if state.excluded and form != gone]
    return Listed(state.excluded, [id for key, id in users.items() if key not in removed])


def accept_forms(ledger: Ledger, checked: Campaign) -> None:
    """Users have been let through, so the lists that they were checked against stand."""
    for name, seen in _lists(checked):
        if met := seen.unmet_forms:
            with _locked(ledger, name) as (_, _, state):
                state.unmet_forms = [form for form in state.unmet_forms if form not in met]


def _lists(campaign: Campaign) -> list[tuple[str | None, State | SharedList]]:
    return [(campaign.name, campaign.state), (None, campaign.shared_list)]


@contextmanager
def _locked(
    ledger: Ledger, name: str | None
) -> Iterator[tuple[sa.Connection, Scope, State | SharedList]]:
    """One list with no other writer: where its rows are, and what is remembered of it."""
    if name is None:
        with ledger.locked_shared_list() as (connection, shared):
            yield connection, Scope([ALL_CAMPAIGNS]), shared
    else:
        with ledger.locked(name) as (connection, campaign):
            yield connection, Scope.of(campaign), campaign.state


def listed(
    ledger: Ledger, connection: sa.Connection, campaign: Campaign, users: Keyed
) -> set[bytes]:
    """The keys of those on the campaign's list or on that of all. Empty lists cost no query."""
    if not campaign.excluded:
        return set()
    return {key for key, _ in ledger.lookup(connection, exclusions, KeyRow, _both(campaign), users)}


def _both(campaign: Campaign) -> Scope:
    return Scope([campaign.id, ALL_CAMPAIGNS], campaign.state.old_keys)


def near_misses(ledger: Ledger, campaign: Campaign, users: Keyed) -> NearMisses:
    if not campaign.excluded:
        return {}
    alike = ledger.database.hashes(map(joins.loosely, users.values()))
    listed: dict[bytes, set[bytes]] = {}
    with ledger.database.reading() as connection:
        for row in ledger.rows(connection, exclusions, AlikeRow, _both(campaign), "alike", alike):
            listed.setdefault(row.alike, set()).add(row.key)
    return {key: listed[loose] for key, loose in zip(users, alike, strict=True) if loose in listed}


def check_near_misses(campaign: Campaign, near: NearMisses, users: Keyed) -> None:
    """`near` is of users who have no answer yet. `users` are all those of the file or request."""
    # An excluded id that is itself among the users is not a misspelling of another.
    doubted = [id for key, id in users.items() if key in near and not near[key] <= users.keys()]
    if len(doubted) >= max(1, joins.CHANCE_SHARE * min(len(users), campaign.excluded)):
        raise joins.Unmatched(
            f"{len(doubted):,} of these users, such as {quoted(doubted[0])}, differ from an id on "
            "the exclusion list only in leading zeros, case or punctuation.",
            "Exclude them under the ids that they have here.",
        )


def check_forms(campaign: Campaign, ids: Collection[str]) -> None:
    """Stop the first users if a whole list cannot match them, as when it is the wrong column."""
    for name, state in _lists(campaign):
        command = "idum exclude" if name is None else "idum campaign exclude"
        for form in state.unmet_forms:
            if not joins.has_form(ids, form):
                raise joins.Unmatched(
                    f"An exclusion list matches none of these users: its ids are {form}, and "
                    f"theirs are {joins.form(next(iter(ids)))}.",
                    f"Take that list off with `{command} --remove`, and load it with the users' "
                    "own ids.",
                )
