"""Decode a JSON body into a pydantic model, after checking that it is safe to decode."""

from pydantic import BaseModel, ConfigDict, ValidationError

from idum.errors import IdumError, explained

MAX_OBJECT_BYTES = 2**20
"""For one user's features, a rule, or a campaign's terms."""
MAX_VALUES = 4_000_000
"""In one body. That is about a million outcomes."""


class RequestBody(BaseModel):
    """A JSON object in which an unknown field is an error."""

    model_config = ConfigDict(extra="forbid")


class BulkRequestBody(RequestBody):
    """A body that lists many users, and so may be larger than `MAX_OBJECT_BYTES`."""


def parse_body[Model: BaseModel](model: type[Model], body: bytes) -> Model:
    """Decoded, a value takes many times its size in memory, so the limits are checked first."""
    if len(body) > MAX_OBJECT_BYTES and not issubclass(model, BulkRequestBody):
        raise IdumError(f"Features, terms or a rule take at most {MAX_OBJECT_BYTES:,} bytes.")
    if sum(body.count(mark) for mark in b",[{") > MAX_VALUES:
        raise IdumError("The list is too long. Send at most a million users in one request.")
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        raise IdumError(explained(error)) from None
