"""The bodies of /users/{id}."""

import json
import math
from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, Field, WithJsonSchema

from idum.errors import IdumError, quoted
from idum_service.api.bodies import RequestBody
from idum_service.api.schemas.fields import FEATURES_SCHEMA


class UserRequest(RequestBody):
    """All of a user's features."""

    features: Annotated[dict[str, Any], WithJsonSchema(FEATURES_SCHEMA)]

    def features_json(self) -> str:
        """The features as they are stored. Any value that some model could read is allowed."""
        for name, value in self.features.items():
            if isinstance(value, list | dict) or (
                isinstance(value, float) and not math.isfinite(value)
            ):
                raise IdumError(
                    f"Feature {quoted(name)} must be a finite number, text, true, false or null."
                )
        return json.dumps(self.features, separators=(",", ":"))


class UserWritten(BaseModel):
    """The user whose features were replaced."""

    id: str


class UserResponse(BaseModel):
    """A user's stored features."""

    id: str
    features: Annotated[Any, WithJsonSchema(FEATURES_SCHEMA)]
    """The stored JSON, passed on undecoded so that no number loses a digit."""
    updated: datetime
    stale: bool = Field(description="Too old to score, by IDUM_FEATURE_MAX_AGE.")
