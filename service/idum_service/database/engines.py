"""How SQLite and PostgreSQL are connected to, and how long each is waited for."""

import time
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from idum.errors import IdumError

WAIT_SECONDS = 10
SQLITE_SETUP = """
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = ON;
    -- Each commit of a file touches most pages of an index: keep them, and copy them less often.
    PRAGMA cache_size = -65536;
    PRAGMA wal_autocheckpoint = 30000;
"""


def sqlite_file(text: str) -> Path | None:
    """The file that a database URL names. None for PostgreSQL."""
    try:
        url = sa.make_url(text)
    except sa.exc.ArgumentError, ValueError:
        url = sa.URL.create("unreadable")
    if url.get_backend_name() in ("postgresql", "postgres"):
        return None
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise IdumError(
            "IDUM_DATABASE_URL should be sqlite:///FILE or postgresql://USER@HOST/NAME."
        )
    return Path(url.database or "").absolute()


def engine_for(text: str, seconds: float | None) -> sa.Engine:
    file = sqlite_file(text)
    if file is None:
        return _postgresql(sa.make_url(text), seconds)
    engine = sa.create_engine(
        sa.make_url(text).set(database=str(file)),
        pool_timeout=WAIT_SECONDS,
        hide_parameters=True,
        # With no isolation level, sqlite3 leaves BEGIN to `Database.writing`.
        connect_args={"timeout": WAIT_SECONDS, "isolation_level": None},
    )
    sa.event.listen(engine, "connect", lambda opened, _: opened.executescript(SQLITE_SETUP))
    return engine


def _postgresql(url: sa.URL, seconds: float | None) -> sa.Engine:
    import psycopg

    class TimedConnection(psycopg.Connection[Any]):
        """Gives up on a silent server.

        A frozen one enforces no timeout of its own, and its host still answers TCP.
        """

        def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
            limit = timeout or seconds
            started = time.monotonic()
            try:
                return super().wait(gen, interval, limit)
            except psycopg.OperationalError:
                if limit is None or time.monotonic() - started < limit:
                    raise
                self.close()  # Its query may still be running, so it cannot be used again.
                raise psycopg.OperationalError(f"no answer in {seconds} seconds") from None

    engine = sa.create_engine(
        url.set(drivername="postgresql+psycopg"),
        pool_pre_ping=True,
        pool_timeout=WAIT_SECONDS,
        hide_parameters=True,
        connect_args={"connect_timeout": url.query.get("connect_timeout", WAIT_SECONDS // 2)},
    )
    sa.event.listen(
        engine, "do_connect", lambda _, __, args, named: TimedConnection.connect(*args, **named)
    )
    return engine
