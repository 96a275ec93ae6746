"""Answers as JSON, with money exact, and errors in one shape."""

from collections.abc import Mapping
from typing import Any

import msgspec
from starlette.responses import JSONResponse

_encoder = msgspec.json.Encoder(decimal_format="number")
_CODES = {
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    409: "conflict",
    413: "too_large",
    415: "unsupported_media_type",
    500: "internal_error",
    503: "unavailable",
}


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return _encoder.encode(content)


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Json:
    return Json({"error": _CODES.get(status, "invalid_request"), "detail": detail}, status, headers)
