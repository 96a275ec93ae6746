"""The ASGI middleware in front of every route: it checks keys, Host, content type, size and load.

It reads each body, hands the request to the fast path or to FastAPI, and times the response.
"""

import asyncio
import hmac
import time
from collections.abc import Awaitable, Callable, Mapping

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from idum.settings import Settings
from idum_service.api.loopback import is_local_request
from idum_service.api.media_types import ARROW, JSON
from idum_service.api.raw_request import RawRequest
from idum_service.api.responses import error_response
from idum_service.monitoring import metrics

OPEN_PATHS = frozenset({"/healthz", "/readyz", "/docs", "/openapi.json"})
NEVER_SHED = frozenset({"/healthz", "/metrics"})
UNCOUNTED_BYTES = 65_536
"""A body this small is never turned away on account of large ones."""
SILENT_SECONDS = 30

Endpoint = Callable[[RawRequest], Awaitable[Response]]


class AdmissionMiddleware:
    """Refuses a request that the worker should not take, before its body is decoded."""

    def __init__(self, app: ASGIApp, fast_path: Mapping[str, Endpoint], settings: Settings) -> None:
        """A POST to a path in `fast_path` goes straight to its endpoint, and any other to `app`."""
        self._app = app
        self._fast_path = fast_path
        self._max_body_bytes = settings.max_body_bytes
        self._max_requests = settings.max_requests
        self._keys = [key.encode() for key in settings.keys]
        self._metrics_keys = self._keys + [k.encode() for k in [settings.metrics_key.strip()] if k]
        self._requests_in_flight = 0
        self._bytes_in_flight = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = time.perf_counter()
        path = scope["path"]
        request = RawRequest(dict(scope["headers"]), scope["query_string"])
        endpoint = self._fast_path.get(path)
        status = 500
        admitted = False
        try:
            try:
                self._check_headers(scope, request)
                await self._read_body(receive, request)
                if self._requests_in_flight >= self._max_requests and path not in NEVER_SHED:
                    raise _busy("requests (IDUM_MAX_REQUESTS)")
                self._requests_in_flight += 1
                admitted = True
                if endpoint and scope["method"] != "POST":
                    raise HTTPException(405, headers={"Allow": "POST"})
                response = await endpoint(request) if endpoint else None
            except Exception as error:
                response = error_response(error)
            if response:
                status = response.status_code
                await response(scope, receive, send)
            else:
                status = await self._pass_to_app(scope, request, receive, send)
        finally:
            self._requests_in_flight -= admitted
            self._bytes_in_flight -= request.counted_bytes
            route = path if endpoint else getattr(scope.get("route"), "path_format", "other")
            metrics.count_request(route, scope["method"], status, time.perf_counter() - started)
        return None

    def _check_headers(self, scope: Scope, request: RawRequest) -> None:
        headers = request.headers
        path = scope["path"]
        if not self._keys:
            if not is_local_request(headers.get(b"host", b"")[:300], scope["client"][0]):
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
        typed = request.media_type == JSON or (
            request.media_type == ARROW and path in self._fast_path
        )
        # A bare POST, such as a pause, has no type. From a browser it would carry an Origin.
        if (
            not typed
            and scope["method"] in ("POST", "PUT")
            and (length or b"origin" in headers or b"transfer-encoding" in headers)
        ):
            raise HTTPException(415, f"Send JSON, with the header `Content-Type: {JSON}`.")
        if length > self._max_body_bytes:
            raise self._too_large()

    async def _read_body(self, receive: Receive, request: RawRequest) -> None:
        """Bytes count as they arrive, since a chunked body does not say its size beforehand."""
        while True:
            if request.counted_bytes:  # A stalled upload must not keep its share for good.
                try:
                    async with asyncio.timeout(SILENT_SECONDS):
                        message = await receive()
                except TimeoutError:
                    raise HTTPException(408, "The body stopped arriving.") from None
            else:
                message = await receive()
            if message["type"] != "http.request":
                raise ClientDisconnect
            request.body += message.get("body", b"")
            if len(request.body) > self._max_body_bytes:
                raise self._too_large()
            if len(request.body) > UNCOUNTED_BYTES:
                self._bytes_in_flight += len(request.body) - request.counted_bytes
                request.counted_bytes = len(request.body)
                if self._bytes_in_flight > 2 * self._max_body_bytes:
                    raise _busy("large bodies (twice IDUM_MAX_BODY_BYTES)")
            if not message.get("more_body"):
                return

    async def _pass_to_app(
        self, scope: Scope, request: RawRequest, receive: Receive, send: Send
    ) -> int:
        """Let FastAPI answer, from the body that was already read. Returns its status."""
        unread = [{"type": "http.request", "body": request.body}]
        status = 500

        async def replayed() -> Message:
            return unread.pop() if unread else await receive()

        async def watched(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, replayed, watched)
        except Exception:  # The app has answered 500, and `error_response` has logged the cause.
            return 500
        return status

    def _too_large(self) -> HTTPException:
        limit = f"{self._max_body_bytes:,} bytes (IDUM_MAX_BODY_BYTES)"
        return HTTPException(413, f"The body is over the limit of {limit}.")


def _busy(what: str) -> HTTPException:
    detail = f"This worker is at its limit of {what}. Nothing was done; try again."
    return HTTPException(503, detail, {"Retry-After": "1"})
