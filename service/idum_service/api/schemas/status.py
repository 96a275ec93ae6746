"""The bodies of the health checks, and of every error."""

from typing import Literal

from pydantic import BaseModel, Field


class Health(BaseModel):
    """The process answers."""

    status: Literal["ok"]


class Readiness(BaseModel):
    """The service can do its work."""

    status: Literal["ready"]


class ErrorResponse(BaseModel):
    """Every error has this shape."""

    error: str = Field(description="A fixed code, such as `not_found`.")
    detail: str = Field(description="The cause, in words.")
