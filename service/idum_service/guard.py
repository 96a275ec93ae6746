"""The one ASGI guard in front of every route: keys, Host, content type and size.

It also times them.
"""

import hmac
import re
import time

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from idum.settings import Settings
from idum_service import metrics
from idum_service.responses import problem
from idum_service.server import is_loopback

OPEN_PATHS = frozenset({"/healthz", "/readyz", "/docs", "/openapi.json"})
_HOST = re.compile(r"(?:\[([^]]*)\]|([^:]*))(?::\d+)?")


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._limit = app, settings.max_body_bytes
        self._keys = [key.encode() for key in settings.keys]
        self._metrics_keys = self._keys + [
            key.encode() for key in [settings.metrics_key.strip()] if key
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status, size = time.perf_counter(), 500, 0

        async def limited() -> Message:
            """A chunked body does not say its size beforehand."""
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > self._limit:
                raise HTTPException(413, self._too_large)
            return message

        async def watched(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await (self._refusal(scope) or self._app)(scope, limited, watched)
        finally:
            route = getattr(scope.get("route"), "path_format", "other")
            metrics.count_request(route, scope["method"], status, time.perf_counter() - started)

    @property
    def _too_large(self) -> str:
        return f"The body is over the limit of {self._limit:,} bytes (IDUM_MAX_BODY_BYTES)."

    def _refusal(self, scope: Scope) -> Response | None:
        headers, path = Headers(scope=scope), scope["path"]
        if not self._keys:
            # A page can point its own name at 127.0.0.1, but its requests then carry that name.
            host = _HOST.fullmatch(headers.get("host", ""))
            if not (
                host and is_loopback(host[1] or host[2] or "") and is_loopback(scope["client"][0])
            ):
                return problem(
                    403, "Without IDUM_API_KEYS, this service answers on localhost only."
                )
        elif path not in OPEN_PATHS:
            scheme, _, key = headers.get("authorization", "").partition(" ")
            given = key.strip().encode("latin-1")
            allowed = self._metrics_keys if path == "/metrics" else self._keys
            if scheme.lower() != "bearer" or not any(
                hmac.compare_digest(given, k) for k in allowed
            ):
                detail = "Send a key, as the header `Authorization: Bearer KEY`."
                return problem(401, detail, {"WWW-Authenticate": "Bearer"})
        # A browser sends JSON to another site only after a preflight, which is never granted here.
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        # A bare POST, such as a pause, has no type. From a browser it would carry an Origin.
        bare = headers.get("content-length", "0") == "0" and not (
            "origin" in headers or "transfer-encoding" in headers
        )
        if scope["method"] in ("POST", "PUT") and media_type != "application/json" and not bare:
            return problem(415, "Send JSON, with the header `Content-Type: application/json`.")
        if int(headers.get("content-length", 0)) > self._limit:
            return problem(413, self._too_large)
        return None
