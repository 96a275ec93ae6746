"""The database: how it is opened, migrated and written to. SQLite or PostgreSQL."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy.dialects import postgresql, sqlite

from idum.errors import IdumError
from idum.tables.ids import canonical
from idum_service.database.engines import engine_for
from idum_service.database.tables import REVISION, installation

MIGRATION_LOCK = 0x1D03


class DatabaseUnavailable(IdumError):
    """The database did not answer. The same call may succeed later."""


class Database:
    """A pool of connections. Opening it applies the missing migrations, one process at a time."""

    def __init__(self, url: str, seconds: float | None = None) -> None:
        """PostgreSQL is given up on when it is silent for `seconds`."""
        self._engine = engine_for(url, seconds)
        self._seconds = seconds
        self._sqlite = self._engine.dialect.name == "sqlite"
        try:
            self._migrate()
            with self.reading() as connection:
                row = connection.execute(installation.select()).one()
            self.id: str = row.id
            self._secret = bytes.fromhex(row.secret)
        except BaseException:
            self.close()
            raise

    def for_drift(self) -> Database:
        """The database for drift counts.

        SQLite has one write lock, so there they get a file of their own.
        """
        url = (
            self._engine.url.set(database=f"{self._engine.url.database}-drift")
            if self._sqlite
            else self._engine.url
        )
        return Database(url.render_as_string(hide_password=False), self._seconds)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except (sa.exc.DatabaseError, sa.exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", error)).splitlines()[0]
            raise DatabaseUnavailable(f"The database cannot be used: {cause}") from error

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One transaction, durable when the block ends."""
        with self.reading() as connection:
            if self._sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()

    def keyed(self, ids: Sequence[str]) -> dict[bytes, str]:
        """Each user's key, and their id as it was written.

        The key is a hash that outlives the id, so that a deleted user gets no second offer.
        """
        return dict(zip(self.hashes(map(canonical, ids)), ids, strict=True))

    def hashes(self, texts: Iterable[str]) -> list[bytes]:
        """A hash of each text, keyed with this database's secret."""
        keyed = hashlib.blake2b(key=self._secret, digest_size=16)
        keys = []
        for text in texts:
            digest = keyed.copy()
            digest.update(text.encode())
            keys.append(digest.digest())
        return keys

    def upsert(self, table: sa.Table) -> sa.Insert:
        """An insert that replaces the row with the same primary key."""
        insert = self._insert(table)
        replaced = {c.name: insert.excluded[c.name] for c in table.c if not c.primary_key}
        return insert.on_conflict_do_update(index_elements=table.primary_key, set_=replaced)

    def insert_new(self, table: sa.Table) -> sa.Insert:
        """An insert that does nothing if the row is there."""
        return self._insert(table).on_conflict_do_nothing()

    def insert_rows(
        self,
        connection: sa.Connection,
        table: sa.Table,
        columns: Sequence[str],
        rows: Sequence[tuple[object, ...]],
    ) -> None:
        """Tuples go straight to the driver, which is several times faster than dictionaries."""
        marks = self.marks(len(columns))
        if rows:
            connection.exec_driver_sql(
                f"INSERT INTO {table.name} ({', '.join(columns)}) VALUES ({marks})", rows
            )

    def marks(self, count: int) -> str:
        """The driver's placeholders for so many values."""
        return ", ".join(["?" if self._sqlite else "%s"] * count)

    def scrub(self) -> None:
        """Empty SQLite's log, which would keep erased rows until it is next reused."""
        if self._sqlite:
            with self.reading() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def _insert(self, table: sa.Table) -> Any:
        return (sqlite.insert if self._sqlite else postgresql.insert)(table)

    def _migrate(self) -> None:
        if self._sqlite:
            # Changing to WAL fails at once, with no wait, while another process has the file open.
            with FileLock(f"{self._engine.url.database}.lock"), self.reading() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        with self.reading() as connection:
            if sa.inspect(connection).has_table("alembic_version"):
                found = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
                if found == REVISION:
                    return
        # Imported only when needed, which takes a fifth off the service's start.
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        config = Config()
        config.set_main_option("script_location", "idum_service.database:migrations")
        with self.writing() as connection:
            if not self._sqlite:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK)))
            config.attributes["connection"] = connection
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise IdumError(
                    f"The database was written by a newer idum, or by another program ({error}). "
                    "Upgrade idum, or set IDUM_DATABASE_URL to another database."
                ) from None
