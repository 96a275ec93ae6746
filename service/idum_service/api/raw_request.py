"""An HTTP request as the middleware has read it, before anything is decoded."""

from urllib.parse import parse_qsl

from idum.errors import IdumError, listed
from idum_service.api.media_types import ARROW, JSON


class RawRequest:
    """Headers, query string and body, as bytes."""

    def __init__(self, headers: dict[bytes, bytes], query: bytes = b"") -> None:
        self.headers = headers
        self.query = query
        self.body = bytearray()
        content_type = headers.get(b"content-type", b"").partition(b";")[0]
        self.media_type = content_type.strip().lower().decode("latin-1")
        self.counted_bytes = 0
        """How much of the body counts towards the worker's limit on large bodies."""

    @property
    def wants_arrow(self) -> bool:
        """The response has the body's format, unless `Accept` names the other alone."""
        accept = self.headers.get(b"accept", b"").lower().decode("latin-1")
        if (ARROW in accept) == (JSON in accept):
            return self.media_type == ARROW
        return ARROW in accept

    def parameters(self, *known: str) -> dict[str, str]:
        """The query's parameters. One that is not `known` is an error."""
        given = dict(parse_qsl(self.query.decode("latin-1"), keep_blank_values=True))
        if unknown := sorted(given.keys() - set(known)):
            raise IdumError(f"The query takes {listed(known)}, not {listed(unknown)}.")
        return given
