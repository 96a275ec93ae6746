"""A read-through cache in Redis that never keeps a value older than the last write.

A reader that misses leaves a lease under the key *before* it reads the database, and may fill the
key only while that lease is still there. A writer deletes the key *after* it commits. So a slow
fill cannot overwrite a newer write or a deletion. A fill keeps the lease's expiry, so if Redis
misses a deletion, the old value is gone one lifetime after it was read.
"""

import logging
import secrets
import time
from collections.abc import Callable, Sequence
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from idum.errors import IdumError

TIMEOUT_SECONDS = 0.25
REST_SECONDS = 2.0
"""After a failure, reads go straight to the database for this long."""
LEASE = b"?"

_GET_OR_LEASE = """
local found = redis.call('MGET', unpack(KEYS))
for i, key in ipairs(KEYS) do
  if not found[i] then
    redis.call('SET', key, ARGV[1], 'PX', ARGV[2])
    found[i] = ARGV[1]
  end
end
return found
"""
_FILL = """
for i, key in ipairs(KEYS) do
  if redis.call('GET', key) == ARGV[2 * i - 1] then
    if ARGV[2 * i] == '' then redis.call('DEL', key)
    else redis.call('SET', key, ARGV[2 * i], 'KEEPTTL') end
  end
end
"""

log = logging.getLogger(__name__)
Fetch = Callable[[Sequence[str]], dict[str, bytes]]


class Cache:
    """Users' features in Redis. No method raises if it fails, or takes over a few thousand ids."""

    def __init__(
        self, url: str, namespace: str, seconds: float, count: Callable[[str, int], None]
    ) -> None:
        try:
            pool = redis.BlockingConnectionPool.from_url(
                url,
                max_connections=64,
                timeout=TIMEOUT_SECONDS,
                socket_timeout=TIMEOUT_SECONDS,
                socket_connect_timeout=TIMEOUT_SECONDS,
                # One more try, and only for a connection that a restart of Redis has closed.
                retry=Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,)),
            )
        except ValueError:
            raise IdumError("IDUM_REDIS_URL should look like redis://HOST:6379/0.") from None
        self._redis = redis.Redis.from_pool(pool)
        self._get_or_lease = self._redis.register_script(_GET_OR_LEASE)
        self._fill = self._redis.register_script(_FILL)
        self._prefix = f"idum:{namespace}:user:"
        self._milliseconds = max(1, int(seconds * 1000))
        self._count = count
        self._resting_until = 0.0

    def close(self) -> None:
        self._redis.close()

    def read_through(self, ids: Sequence[str], fetch: Fetch) -> dict[str, bytes]:
        cached = None
        if time.monotonic() >= self._resting_until:
            lease = LEASE + secrets.token_bytes(8)
            cached = self._try(self._get_or_lease, self._keys(ids), [lease, self._milliseconds])
        if cached is None:
            self._count("bypassed", len(ids))
            return fetch(ids)
        found = dict(zip(ids, cached, strict=True))
        leases = {id: found.pop(id) for id in ids if found[id].startswith(LEASE)}
        self._count("hit", len(found))
        self._count("miss", len(leases))
        if leases:
            found |= fetch(list(leases))
            pairs = [part for id, lease in leases.items() for part in (lease, found.get(id, b""))]
            self._try(self._fill, self._keys(list(leases)), pairs)
        return found

    def forget(self, ids: Sequence[str]) -> bool:
        """Delete these users, and say whether Redis did.

        It is tried even just after a failure: Redis may be back, and other workers reading from it.
        """
        return self._try(self._redis.delete, *self._keys(ids)) is not None

    def _keys(self, ids: Sequence[str]) -> list[str]:
        return [self._prefix + id for id in ids]

    def _try(self, command: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return command(*arguments)
        except redis.RedisError as error:
            if time.monotonic() >= self._resting_until:
                log.warning("Redis failed, so features are read from the database: %s", error)
            self._resting_until = time.monotonic() + REST_SECONDS
            return None
