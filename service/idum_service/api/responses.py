"""Answers as JSON or Arrow, with money exact, and errors in one shape."""

import json
import logging
import re
from collections.abc import Mapping
from typing import Any

import msgspec
import polars as pl
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse, Response

from idum.errors import Conflict, IdumError, NotFound
from idum_service.database.connection import DatabaseUnavailable
from idum_service.scoring.users import ARROW

SUMMARY = "Idum-Summary"
_encode = msgspec.json.Encoder(decimal_format="number").encode
_CODES = {
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    409: "conflict",
    412: "precondition_failed",
    413: "too_large",
    415: "unsupported_media_type",
    500: "internal_error",
    503: "unavailable",
}
log = logging.getLogger(__name__)


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return _encode(content)


def arrow(summary: Mapping[str, Any], rows: pl.DataFrame) -> Response:
    """The summary goes in a header, as JSON. Its text is escaped to printable ASCII."""
    stream = rows.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest()).getvalue()
    header = re.sub("[^ -~]", lambda found: json.dumps(found[0])[1:-1], _encode(summary).decode())
    return Response(stream, headers={SUMMARY: header}, media_type=ARROW)


def explain(error: Exception) -> Json:
    match error:
        case DatabaseUnavailable():
            log.error("%s", error)  # It may name the database's host, so callers do not get it.
            return _problem(503, "The database is unavailable.", {"Retry-After": "1"})
        case NotFound() | Conflict():
            return _problem(404 if isinstance(error, NotFound) else 409, str(error))
        case RequestValidationError():
            first = error.errors()[0]
            return _problem(422, f"{first['loc'][-1]}: {first['msg']}.")
        case IdumError():
            return _problem(422, str(error))
        case HTTPException():
            return _problem(error.status_code, error.detail, error.headers)
        case ClientDisconnect():
            return _problem(400, "The request was cut short.")
    log.error("A request failed.", exc_info=error)
    return _problem(500, "The service failed. Its log has the cause.")


def _problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Json:
    return Json({"error": _CODES.get(status, "invalid_request"), "detail": detail}, status, headers)
