"""Fields that several bodies share."""

from typing import Annotated

from pydantic import Field, PlainValidator

from idum.tables.ids import user_id

FEATURE_VALUE_SCHEMA = {"type": ["number", "string", "boolean", "null"]}
FEATURES_SCHEMA = {
    "description": "Features by name: a number, text, true, false, or null for missing.",
    "type": "object",
    "additionalProperties": FEATURE_VALUE_SCHEMA,
}

UserId = Annotated[str, PlainValidator(user_id, json_schema_input_type=str | int)]
AllowUnmatched = Annotated[
    bool, Field(strict=True, description="Go on, though ids miss as if by mistake.")
]
