"""JSON responses in which money is exact, and errors in one shape."""

import logging
from collections.abc import Mapping
from typing import Any

import msgspec
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse

from idum.errors import Conflict, IdumError, NotFound
from idum_service.api.media_types import JSON
from idum_service.api.schemas.status import ErrorResponse
from idum_service.database.connection import DatabaseUnavailable

SUMMARY_HEADER = "Idum-Summary"
"""In an Arrow response, it holds the fields that are not a user's row."""
_ERROR_BODY = {JSON: {"schema": {"$ref": f"#/components/schemas/{ErrorResponse.__name__}"}}}
ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "A mistake in the request.", "content": _ERROR_BODY},
    "503": {"description": "Try again, after `Retry-After`.", "content": _ERROR_BODY},
}
"""What any route may answer, for OpenAPI. An error is JSON, whatever the route's own format."""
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


def _fields(model: BaseModel) -> object:
    return model.model_dump(by_alias=True)


encode_json = msgspec.json.Encoder(enc_hook=_fields, decimal_format="number").encode


class JsonResponse(JSONResponse):
    """Plain values or pydantic models as JSON. A Decimal becomes a number with all its digits."""

    def render(self, content: Any) -> bytes:
        return encode_json(content)


def error_response(error: Exception) -> JsonResponse:
    """The status and cause of an error. One that the caller cannot mend is logged instead."""
    match error:
        case DatabaseUnavailable():
            log.error("%s", error)  # It may name the database's host, so callers do not get it.
            return _error(503, "The database is unavailable.", {"Retry-After": "1"})
        case NotFound() | Conflict():
            return _error(404 if isinstance(error, NotFound) else 409, str(error))
        case RequestValidationError():
            first = error.errors()[0]
            return _error(422, f"{first['loc'][-1]}: {first['msg']}.")
        case IdumError():
            return _error(422, str(error))
        case HTTPException():
            return _error(error.status_code, error.detail, error.headers)
        case ClientDisconnect():
            return _error(400, "The request was cut short.")
    log.error("A request failed.", exc_info=error)
    return _error(500, "The service failed. Its log has the cause.")


def _error(status: int, detail: str, headers: Mapping[str, str] | None = None) -> JsonResponse:
    body = ErrorResponse(error=_CODES.get(status, "invalid_request"), detail=detail)
    return JsonResponse(body, status, headers)
