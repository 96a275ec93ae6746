"""Campaigns and their decisions in the database, the same for SQLite and PostgreSQL.

Every change to a campaign happens inside `locked`, so a decision and its debit commit together. The
table's own constraints (one decision for each user; none past the budget) stand behind the code.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import starmap
from typing import Any, NamedTuple, Self

import msgspec
import sqlalchemy as sa
from msgspec.structs import asdict

from idum.bundle.store import Store
from idum.errors import IdumError, NotFound, near_spelling, quoted
from idum.settings import settings
from idum.tables.ids import canonical
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.ledger.rows import AnswerRow, CampaignRow, KeyRow
from idum_service.campaigns.shared_list import SharedList
from idum_service.campaigns.state import ModelFacts, State
from idum_service.campaigns.terms import Terms
from idum_service.database.connection import Database
from idum_service.database.joins import SAMPLE_IDS
from idum_service.database.tables import campaigns, decisions, installation

LOOKUP_KEYS = 5_000
OLD_SPELLINGS = ("{}.0", "{}.00", "{}.000000", "{}.000000000", " {}", "{} ", " {} ")
"""How tools often respell an id."""
Keyed = Mapping[bytes, str]
"""Users by key, each with their id as it was written."""

_terms = lru_cache(maxsize=256)(Terms.model_validate_json)
_shared_list = msgspec.json.Decoder(SharedList).decode
_every = sa.select(
    campaigns, sa.select(installation.c.shared_list).scalar_subquery().label("shared_list")
)
_by_name = _every.where(campaigns.c.name == sa.bindparam("name"))
_for_update = _by_name.with_for_update()


class Scope(NamedTuple):
    """Several campaigns, whose rows are looked through at once."""

    ids: Sequence[int]
    old_keys: bool = False
    others: bool = False
    """It is all the campaigns but these."""

    @classmethod
    def of(cls, *some: Campaign) -> Self:
        return cls([each.id for each in some], any(each.state.old_keys for each in some))


class Ledger:
    """The campaigns in one database, and the clock that dates their decisions."""

    def __init__(
        self, database: Database, clock: Callable[[], float] = time.time, store: Store | None = None
    ) -> None:
        """`store` is read for campaigns that were made before they kept their model's facts."""
        self.database = database
        self.clock = clock
        self._store = store or Store(settings().store)
        self._facts: dict[str, ModelFacts] = {}

    def all(self) -> list[Campaign]:
        with self.database.reading() as connection:
            return [self._campaign(row) for row in connection.execute(_every.order_by("name"))]

    def names(self) -> list[str]:
        with self.database.reading() as connection:
            return list(connection.scalars(sa.select(campaigns.c.name)))

    def read(self, connection: sa.Connection, name: str, lock: bool = False) -> Campaign:
        row = (
            "\0" not in name
            and connection.execute(_for_update if lock else _by_name, {"name": name}).first()
        )
        if not row:
            near = near_spelling(name, connection.scalars(sa.select(campaigns.c.name)))
            hint = f" Did you mean {quoted(near)}?" if near else ""
            raise NotFound(f"There is no campaign {quoted(name)}.{hint}")
        return self._campaign(row)

    @contextmanager
    def locked(self, name: str) -> Iterator[tuple[sa.Connection, Campaign]]:
        """The campaign, with no other writer.

        Changes to it are saved, durably, when the block ends.
        """
        with self.database.writing() as connection:
            campaign = self.read(connection, name, lock=True)
            terms = campaign.terms
            yield connection, campaign
            row = asdict(row_of(campaign, with_terms=campaign.terms is not terms))
            changes = {column: value for column, value in row.items() if value is not None}
            self.update_rows(connection, campaigns, [*changes], [(*changes.values(), campaign.id)])

    @contextmanager
    def locked_shared_list(self) -> Iterator[tuple[sa.Connection, SharedList]]:
        """Like `locked`, for the exclusion list of all campaigns."""
        with self.database.writing() as connection:
            stored = connection.execute(sa.select(installation.c.shared_list).with_for_update())
            shared = _shared_list(stored.scalar_one())
            yield connection, shared
            text = msgspec.json.encode(shared).decode()
            connection.execute(installation.update().values(shared_list=text))

    def settled(self, name: str) -> Campaign:
        """The campaign as the last commit left it."""
        with self.database.reading() as connection:
            return self.read(connection, name)

    def lookup[Row: KeyRow | AnswerRow](
        self,
        connection: sa.Connection,
        table: sa.Table,
        shape: type[Row],
        campaign: Campaign | Scope,
        users: Keyed,
        hold: bool = False,
    ) -> Iterator[tuple[bytes, Row]]:
        """The campaign's rows for some users, each with its user's key.

        To `hold` them keeps the users from being erased until the transaction ends.
        """
        scope = campaign if isinstance(campaign, Scope) else Scope.of(campaign)
        old = self._old_keys(users) if scope.old_keys else {}
        rows = self.rows(connection, table, shape, scope, "key", [*old, *users], hold)
        return ((old.get(row.key, row.key), row) for row in rows)

    def rows[Row: KeyRow | AnswerRow](
        self,
        connection: sa.Connection,
        table: sa.Table,
        shape: type[Row],
        scope: Scope,
        column: str,
        hashes: Sequence[bytes],
        hold: bool = False,
    ) -> list[Row]:
        """The scope's rows in which the `column` is one of the hashes."""
        if not scope.ids:
            return []
        # Adding 0 keeps the planner on the index of hashes, and off that of the whole campaign.
        start = f"SELECT {', '.join(shape.__struct_fields__)} FROM {table.name} "
        among = f"{'NOT ' * scope.others}IN ({', '.join(map(str, scope.ids))})"
        start += f"WHERE campaign + 0 {among} AND {column} IN"
        end = " FOR UPDATE" if hold and connection.dialect.name == "postgresql" else ""
        rows: list[Row] = []
        for first in range(0, len(hashes), LOOKUP_KEYS):
            some = tuple(hashes[first : first + LOOKUP_KEYS])
            statement = f"{start} ({self.database.marks(len(some))}){end}"
            rows += starmap(shape, connection.exec_driver_sql(statement, some).all())
        return rows

    def update_rows(
        self,
        connection: sa.Connection,
        table: sa.Table,
        columns: Sequence[str],
        rows: list[tuple[object, ...]],
    ) -> None:
        """Each row has the columns' new values, then its primary key.

        They go straight to the driver, which is several times faster than dictionaries.
        """
        mark = self.database.marks(1)
        changes = ", ".join(f"{column} = {mark}" for column in columns)
        (key,) = table.primary_key
        if rows:
            statement = f"UPDATE {table.name} SET {changes} WHERE {key.name} = {mark}"
            connection.exec_driver_sql(statement, rows)

    def missing(
        self, connection: sa.Connection, table: sa.Table, campaign: Campaign | Scope, users: Keyed
    ) -> list[str]:
        """The ids of those who have no row."""
        found = {key for key, _ in self.lookup(connection, table, KeyRow, campaign, users)}
        return [id for key, id in users.items() if key not in found]

    def some_decided(self, connection: sa.Connection, *some: Campaign) -> list[str]:
        """A sample of the ids that these campaigns have decided for."""
        query = sa.select(decisions.c.user_id).where(
            decisions.c.campaign.in_([each.id for each in some]), decisions.c.user_id.is_not(None)
        )
        return list(connection.scalars(query.limit(SAMPLE_IDS)))

    def _old_keys(self, users: Keyed) -> dict[bytes, bytes]:
        """Other keys that these users' rows may be under, each with the user's own.

        Up to release 0.2.0 an id was hashed as it was written. The migration gave the rows their
        new key wherever the id was still known. An exclusion or an erased user's decision holds
        only the hash, so it is looked for under the likely spellings.
        """
        old: dict[bytes, bytes] = {}
        for key, id in users.items():
            plain = canonical(id)
            guesses = {id, plain.upper(), *(form.format(plain) for form in OLD_SPELLINGS)}
            spellings = [guess for guess in guesses if guess != plain and canonical(guess) == plain]
            further = [key + bytes([number]) for number in (1, 2, 3)]  # Decided more than once.
            old |= dict.fromkeys([*self.database.hashes(spellings), *further], key)
        return old

    def _campaign(self, row: sa.Row[Any]) -> Campaign:
        state = msgspec.json.decode(row.state, type=State)
        if state.facts is None and row.model not in self._facts:
            with suppress(IdumError):  # Whatever cannot do without them says so.
                self._facts[row.model] = ModelFacts.of(self._store.open(row.model))
        state.facts = state.facts or self._facts.get(row.model)
        spent = row.spent + state.unfunded
        shared = _shared_list(row.shared_list)
        return Campaign(row.id, row.name, row.model, _terms(row.terms), spent, state, shared)


def row_of(campaign: Campaign, with_terms: bool = True) -> CampaignRow:
    return CampaignRow(
        model=campaign.model,
        terms=campaign.terms.model_dump_json() if with_terms else None,
        budget=campaign.budget,
        spent=campaign.spent - campaign.state.unfunded,
        state=msgspec.json.encode(campaign.state).decode(),
    )
