"""Campaigns and their decisions in the database, the same for SQLite and PostgreSQL.

Every change to a campaign happens inside `locked`, so a decision and its debit commit together. The
table's own constraints (one decision for each user; spent within budget) stand behind the code.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import msgspec
import sqlalchemy as sa

from idum.errors import NotFound, quoted
from idum_service.campaigns.campaign import Campaign, State
from idum_service.campaigns.choosing import Answer
from idum_service.campaigns.terms import Terms
from idum_service.database import Database
from idum_service.tables import campaigns, decisions, exclusions

LOOKUP_KEYS = 5_000
DECISION_COLUMNS = (
    "key",
    "campaign",
    "decided",
    "model",
    *Answer._fields,
    "charged",
    "chances",
    "user_id",
    "features",
)

_terms = lru_cache(maxsize=256)(Terms.model_validate_json)
_by_name = sa.select(campaigns).where(campaigns.c.name == sa.bindparam("name"))
_for_update = _by_name.with_for_update()
_save = campaigns.update().where(campaigns.c.id == sa.bindparam("campaign"))


class Ledger:
    def __init__(self, database: Database, clock: Callable[[], float] = time.time) -> None:
        self.database, self.clock = database, clock

    def all(self) -> list[Campaign]:
        with self.database.reading() as connection:
            return [
                _campaign(row) for row in connection.execute(campaigns.select().order_by("name"))
            ]

    def read(self, connection: sa.Connection, name: str, lock: bool = False) -> Campaign:
        row = (
            "\0" not in name
            and connection.execute(_for_update if lock else _by_name, {"name": name}).first()
        )
        if not row:
            raise NotFound(f"There is no campaign {quoted(name)}.")
        return _campaign(row)

    @contextmanager
    def locked(self, name: str) -> Iterator[tuple[sa.Connection, Campaign]]:
        """The campaign, with no other writer.

        Changes to it are saved, durably, when the block ends.
        """
        with self.database.writing() as connection:
            campaign = self.read(connection, name, lock=True)
            self._release(connection, campaign)
            yield connection, campaign
            connection.execute(_save, {"campaign": campaign.id, **row_of(campaign)})

    def settled(self, name: str) -> Campaign:
        """The campaign as it stands, after any reservations that are due have been released."""
        with self.database.reading() as connection:
            campaign = self.read(connection, name)
        if any(offer.deferred for offer in campaign.terms.offers.values()):
            with self.locked(name) as (_, campaign):
                pass
        return campaign

    def lookup(
        self,
        connection: sa.Connection,
        table: sa.Table,
        columns: Sequence[str],
        campaign: Campaign,
        keys: Sequence[bytes],
    ) -> Iterator[Any]:
        """One campaign's rows for some keys: the key, then the columns."""
        names = ", ".join(["key", *columns])
        # Adding 0 keeps the planner on the index of keys, and off that of the whole campaign.
        start = f"SELECT {names} FROM {table.name} WHERE campaign + 0 = {campaign.id:d} AND key IN"
        for first in range(0, len(keys), LOOKUP_KEYS):
            some = tuple(keys[first : first + LOOKUP_KEYS])
            yield from connection.exec_driver_sql(
                f"{start} ({self.database.marks(len(some))})", some
            ).all()

    def answers(
        self, connection: sa.Connection, campaign: Campaign, keys: Sequence[bytes], others: int = 0
    ) -> dict[bytes, Answer]:
        """For those who need no new decision: they have one, or they are excluded.

        `others` is how many of the campaign's decisions are known to be for other users.
        """
        found = {}
        if campaign.state.excluded:
            excluded = Answer(None, 0, None, "excluded")
            found = {
                row[0]: excluded for row in self.lookup(connection, exclusions, (), campaign, keys)
            }
        if campaign.state.decided > others:
            found |= {
                row[0]: Answer(*row[1:])
                for row in self.lookup(connection, decisions, Answer._fields, campaign, keys)
            }
        return found

    def _release(self, connection: sa.Connection, campaign: Campaign) -> None:
        """Free what was reserved for users whose outcome window has closed with no conversion."""
        deferred = [name for name, offer in campaign.terms.offers.items() if offer.deferred]
        until = campaign.closed_until(self.clock())
        if not deferred or until <= campaign.state.released_until:
            return
        due = decisions.update().where(
            decisions.c.campaign == campaign.id,
            decisions.c.decided > campaign.state.released_until,
            decisions.c.decided <= until,
            decisions.c.offer.in_(deferred),
            decisions.c.charged > 0,
            sa.func.coalesce(decisions.c.outcome, 0) == 0,
        )
        campaign.spent -= sum(connection.scalars(due.values(charged=0).returning(decisions.c.cost)))
        campaign.state.released_until = until


def row_of(campaign: Campaign) -> dict[str, Any]:
    return {
        "model": campaign.model,
        "terms": campaign.terms.model_dump_json(),
        "budget": campaign.budget,
        "spent": campaign.spent,
        "state": msgspec.json.encode(campaign.state).decode(),
    }


def _campaign(row: Any) -> Campaign:
    return Campaign(
        row.id,
        row.name,
        row.model,
        _terms(row.terms),
        row.spent,
        msgspec.json.decode(row.state, type=State),
    )
