"""A request as the guard has read it, and the users that it names."""

from collections.abc import Sequence
from urllib.parse import parse_qsl

import polars as pl

from idum.errors import IdumError, listed
from idum.features.encoder import Json

JSON, ARROW = "application/json", "application/vnd.apache.arrow.stream"


class RawRequest:
    def __init__(self, headers: dict[bytes, bytes], query: bytes = b"") -> None:
        self.headers, self.query, self.body = headers, query, bytearray()
        kind = headers.get(b"content-type", b"").partition(b";")[0]
        self.media_type = kind.strip().lower().decode("latin-1")
        self.charged = 0
        """How many of its bytes count towards the worker's limit."""

    @property
    def wants_arrow(self) -> bool:
        """The answer has the body's format, unless `Accept` names the other alone."""
        accept = self.headers.get(b"accept", b"").lower().decode("latin-1")
        if (ARROW in accept) == (JSON in accept):
            return self.media_type == ARROW
        return ARROW in accept

    def parameters(self, *known: str) -> dict[str, str]:
        given = dict(parse_qsl(self.query.decode("latin-1"), keep_blank_values=True))
        if unknown := sorted(given.keys() - set(known)):
            raise IdumError(f"The query takes {listed(known)}, not {listed(unknown)}.")
        return given


class Users:
    """Their features come as a JSON object each, or as one table. Without any, by id."""

    def __init__(
        self,
        ids: Sequence[str | None],
        objects: Sequence[Json | None] = (),
        table: pl.DataFrame | None = None,
    ) -> None:
        self.ids, self.objects, self.table = ids, objects, table
        self.to_look_up = [ids[i] or "" for i, sent in enumerate(objects) if sent is None]

    def __len__(self) -> int:
        return len(self.ids)


def check_count(users: int, limit: int) -> None:
    if users > limit:
        raise IdumError(f"users: At most {limit:,} in one request (IDUM_MAX_USERS).")
