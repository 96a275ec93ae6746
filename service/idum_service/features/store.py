"""Each user's latest features, kept raw, so that any model can read them."""

import time
from collections.abc import Callable, Mapping, Sequence

import msgspec
import sqlalchemy as sa

from idum.settings import Settings
from idum.tables.ids import canonical
from idum_service.database.connection import Database
from idum_service.database.joins import SAMPLE_IDS
from idum_service.database.tables import decisions, erased, user_features
from idum_service.features.cache import Cache

CHUNK_USERS = 1_000


class Stored(msgspec.Struct, array_like=True):
    """One user's features as undecoded JSON, and when they were written."""

    updated: float
    """Seconds since 1970."""
    features: msgspec.Raw


_decode = msgspec.json.Decoder(Stored).decode
_id = user_features.c.id
_among = _id.in_(sa.bindparam("ids", expanding=True))
_select = sa.select(user_features).where(_among)
_hold = sa.select(_id).where(_among).with_for_update(read=True, key_share=True)


class FeatureStore:
    """Reads and writes users' features in the database, through Redis if there is one."""

    def __init__(
        self, settings: Settings, count: Callable[[str, int], None] = lambda *_: None
    ) -> None:
        """`count` hears how many lookups were a cache `hit`, a `miss`, or `bypassed`."""
        self.database = Database(settings.database_url, settings.database_seconds)
        self._max_age = settings.feature_max_age
        self._cache = None
        if settings.redis_url:
            self._cache = Cache(settings.redis_url, self.database.id, settings.cache_seconds, count)

    def close(self) -> None:
        self.database.close()
        if self._cache:
            self._cache.close()

    def get(self, ids: Sequence[str], cached: bool = True) -> dict[str, Stored]:
        """The users that are known, fresh or not, under their ids as given."""
        if not ids:
            return {}
        spelled = {id: canonical(id) for id in ids}
        distinct = list(dict.fromkeys(spelled.values()))
        found: dict[str, bytes] = {}
        for start in range(0, len(distinct), CHUNK_USERS):
            chunk = distinct[start : start + CHUNK_USERS]
            found |= (
                self._cache.read_through(chunk, self._fetch)
                if self._cache and cached
                else self._fetch(chunk)
            )
        return {id: _decode(found[user]) for id, user in spelled.items() if user in found}

    def is_stale(self, user: Stored) -> bool:
        return self._max_age is not None and time.time() - user.updated > self._max_age

    def put(self, features: Mapping[str, str]) -> bool:
        """Replace each user's features (a JSON object) in one transaction.

        Returns False if Redis did not hear of it, and may hold old values until they expire.
        """
        now = time.time()
        features = {canonical(id): record for id, record in features.items()}
        # In one order, so that two writers cannot deadlock.
        rows = [{"id": id, "features": features[id], "updated": now} for id in sorted(features)]
        with self.database.writing() as connection:
            connection.execute(self.database.upsert(user_features), rows)
        return self._cache is None or self._cache.forget(list(features))

    def delete(self, id: str) -> bool:
        """Erase the user, from every campaign's decisions too. Returns whether they were known."""
        id = canonical(id)
        with self.database.writing() as connection:
            known = connection.execute(user_features.delete().where(_id == id)).rowcount
            (key,) = self.database.keyed([id])
            # A log may have them even if this database does not, and retraining must know.
            connection.execute(self.database.insert_new(erased), {"key": key})
            known += erase_decisions(self.database, connection, id)
        if self._cache:
            self._cache.forget([id])
        if known:
            self.database.scrub()
        return known > 0

    def _fetch(self, ids: Sequence[str]) -> dict[str, bytes]:
        with self.database.reading() as connection:
            rows = connection.execute(_select, {"ids": ids}).all()
        return {id: f"[{updated!r},{features}]".encode() for id, features, updated in rows}


def absent(connection: sa.Connection, ids: Sequence[str]) -> set[str]:
    """The ids that are not stored. The others cannot be deleted until the transaction ends."""
    missing = {canonical(id): id for id in ids}
    users = list(missing)
    for start in range(0, len(users), CHUNK_USERS):
        for user in connection.scalars(_hold, {"ids": users[start : start + CHUNK_USERS]}):
            del missing[user]
    return set(missing.values())


def some_stored(connection: sa.Connection) -> list[str]:
    """A sample of the stored users' ids."""
    return list(connection.scalars(sa.select(_id).limit(SAMPLE_IDS)))


def erase_decisions(database: Database, connection: sa.Connection, id: str) -> int:
    """Take the user's id, features, predictions and orders out of their decisions. Counts them."""
    (key,) = database.keyed([id])
    # A user who was once decided under several spellings has a longer key for each further one.
    keys = decisions.c.key.between(key, key + b"\xff")
    theirs = decisions.update().where(keys, decisions.c.user_id.is_not(None))
    erased = theirs.values(
        user_id=None, features=None, uplift=None, baseline=None, prospects=None, orders=None
    )
    return connection.execute(erased).rowcount
