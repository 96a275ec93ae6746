"""The database: its tables, how it is opened, and its migrations. SQLite or PostgreSQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock
from sqlalchemy.dialects import postgresql, sqlite

from idum.errors import IdumError

WAIT_SECONDS = 10
MIGRATION_LOCK = 0x1D03

metadata = sa.MetaData()
installation = sa.Table("installation", metadata, sa.Column("id", sa.Text, primary_key=True))
"""One random id, which keeps this database's cache keys apart from any other's."""
user_features = sa.Table(
    "user_features",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("features", sa.Text, nullable=False),
    sa.Column("updated", sa.Double, nullable=False),
)


class DatabaseUnavailable(IdumError):
    """The database did not answer. The same call may succeed later."""


class Database:
    """Opening it applies any migrations that it lacks, one process at a time."""

    def __init__(self, url: str) -> None:
        self._engine = _engine(url)
        self._sqlite = self._engine.dialect.name == "sqlite"
        try:
            self._migrate()
            with self.reading() as connection:
                self.id: str = connection.execute(sa.select(installation.c.id)).scalar_one()
        except BaseException:
            self.close()
            raise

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

    def upsert(self, table: sa.Table) -> sa.Insert:
        """An insert that replaces the row with the same primary key."""
        insert: Any = (sqlite.insert if self._sqlite else postgresql.insert)(table)
        replaced = {c.name: insert.excluded[c.name] for c in table.c if not c.primary_key}
        return insert.on_conflict_do_update(index_elements=table.primary_key, set_=replaced)

    def _migrate(self) -> None:
        if self._sqlite:
            # Changing to WAL fails at once, with no wait, while another process has the file open.
            with FileLock(f"{self._engine.url.database}.lock"), self.reading() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        config = Config()
        config.set_main_option("script_location", "idum_service:migrations")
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


def _engine(text: str) -> sa.Engine:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("unreadable")
    if url.get_backend_name() in ("postgresql", "postgres"):
        return sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            pool_pre_ping=True,
            pool_timeout=WAIT_SECONDS,
            hide_parameters=True,
            connect_args={"connect_timeout": WAIT_SECONDS // 2},
        )
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise IdumError(
            "IDUM_DATABASE_URL should be sqlite:///FILE or postgresql://USER@HOST/NAME."
        )
    engine = sa.create_engine(
        url.set(database=str(Path(url.database or "").absolute())),
        pool_timeout=WAIT_SECONDS,
        hide_parameters=True,
        # With no isolation level, sqlite3 leaves BEGIN to `writing`.
        connect_args={"timeout": WAIT_SECONDS, "isolation_level": None},
    )
    sa.event.listen(engine, "connect", lambda opened, _: opened.execute("PRAGMA synchronous=FULL"))
    return engine
