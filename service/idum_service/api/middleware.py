"""The one ASGI guard in front of every route: keys, Host, content type, size and load.

It reads each body, hands the request on, and times the answer.
"""

import asyncio
import hmac
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from idum.settings import Settings
from idum_service.api.responses import explain
from idum_service.api.server import is_loopback
from idum_service.monitoring import metrics
from idum_service.scoring.users import ARROW, JSON, RawRequest

OPEN_PATHS = frozenset({"/healthz", "/readyz", "/docs", "/openapi.json"})
NEVER_SHED = frozenset({"/healthz", "/metrics"})
FREE_BYTES = 65_536
"""A body this small is never turned away on account of large ones."""
SILENT_SECONDS = 30
_HOST = re.compile(r"(?:\[([^]]*)\]|([^:]*))(?::\d+)?")

Direct = Mapping[str, Callable[[RawRequest], Awaitable[Response]]]


class AdmissionMiddleware:
    def __init__(self, app: ASGIApp, direct: Direct, settings: Settings) -> None:
        """A POST to a `direct` path skips `app`, whose layers take longer than scoring does."""
        self._app, self._direct = app, direct
        self._largest, self._most_requests = settings.max_body_bytes, settings.max_requests
        self._keys = [key.encode() for key in settings.keys]
        self._metrics_keys = self._keys + [k.encode() for k in [settings.metrics_key.strip()] if k]
        self._requests = self._bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, path, status = time.perf_counter(), scope["path"], 500
        call, direct = (
            RawRequest(dict(scope["headers"]), scope["query_string"]),
            self._direct.get(path),
        )
        admitted = False
        try:
            try:
                self._check(scope, call)
                await self._read(receive, call)
                if self._requests >= self._most_requests and path not in NEVER_SHED:
                    raise _busy("requests (IDUM_MAX_REQUESTS)")
                self._requests, admitted = self._requests + 1, True
                if direct and scope["method"] != "POST":
                    raise HTTPException(405, headers={"Allow": "POST"})
                response = direct and await direct(call)
            except Exception as error:
                response = explain(error)
            if response:
                status = response.status_code
                await response(scope, receive, send)
            else:
                status = await self._pass_on(scope, call, receive, send)
        finally:
            self._requests, self._bytes = self._requests - admitted, self._bytes - call.charged
            route = path if direct else getattr(scope.get("route"), "path_format", "other")
            metrics.count_request(route, scope["method"], status, time.perf_counter() - started)
        return None

    def _check(self, scope: Scope, call: RawRequest) -> None:
        headers, path = call.headers, scope["path"]
        if not self._keys:
            if not _is_local(headers.get(b"host", b"")[:300], scope["client"][0]):
                raise HTTPException(
                    403, "Without IDUM_API_KEYS, this service answers on localhost only."
                )
        elif path not in OPEN_PATHS:
            scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
            allowed = self._metrics_keys if path == "/metrics" else self._keys
            known = [hmac.compare_digest(key.strip(), each) for each in allowed]
            if scheme.lower() != b"bearer" or True not in known:
                detail = "Send a key, as the header `Authorization: Bearer KEY`."
                raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
        length = int(headers.get(b"content-length", 0))
        # A browser sends these to another site only after a preflight, which is never granted.
        typed = call.media_type == JSON or (call.media_type == ARROW and path in self._direct)
        # A bare POST, such as a pause, has no type. From a browser it would carry an Origin.
        if (
            not typed
            and scope["method"] in ("POST", "PUT")
            and (length or b"origin" in headers or b"transfer-encoding" in headers)
        ):
            raise HTTPException(415, f"Send JSON, with the header `Content-Type: {JSON}`.")
        if length > self._largest:
            raise self._too_large()

    async def _read(self, receive: Receive, call: RawRequest) -> None:
        """Bytes count as they arrive, since a chunked body does not say its size beforehand."""
        while True:
            if call.charged:  # A stalled upload must not keep its share for good.
                try:
                    async with asyncio.timeout(SILENT_SECONDS):
                        message = await receive()
                except TimeoutError:
                    raise HTTPException(408, "The body stopped arriving.") from None
            else:
                message = await receive()
            if message["type"] != "http.request":
                raise ClientDisconnect
            call.body += message.get("body", b"")
            if len(call.body) > self._largest:
                raise self._too_large()
            if len(call.body) > FREE_BYTES:
                self._bytes += len(call.body) - call.charged
                call.charged = len(call.body)
                if self._bytes > 2 * self._largest:
                    raise _busy("large bodies (twice IDUM_MAX_BODY_BYTES)")
            if not message.get("more_body"):
                return

    async def _pass_on(self, scope: Scope, call: RawRequest, receive: Receive, send: Send) -> int:
        unread, status = [{"type": "http.request", "body": call.body}], 500

        async def replayed() -> Message:
            return unread.pop() if unread else await receive()

        async def watched(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, replayed, watched)
        except Exception:  # The app has answered 500, and `explain` has logged the cause.
            return 500
        return status

    def _too_large(self) -> HTTPException:
        limit = f"{self._largest:,} bytes (IDUM_MAX_BODY_BYTES)"
        return HTTPException(413, f"The body is over the limit of {limit}.")


def _busy(what: str) -> HTTPException:
    detail = f"This worker is at its limit of {what}. Nothing was done; try again."
    return HTTPException(503, detail, {"Retry-After": "1"})


@lru_cache(maxsize=64)
def _is_local(host: bytes, client: str) -> bool:
    """A page can point its own name at 127.0.0.1, but its requests then carry that name."""
    name = _HOST.fullmatch(host.decode("latin-1"))
    return bool(name and is_loopback(name[1] or name[2] or "") and is_loopback(client))
