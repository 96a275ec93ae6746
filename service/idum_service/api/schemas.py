"""The shapes of requests and answers, and the one way in which a body is read."""

import json
import math
from collections.abc import Callable
from typing import Annotated, Any, Literal, NotRequired, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    FailFast,
    Field,
    PlainValidator,
    RootModel,
    ValidationError,
    WrapValidator,
    with_config,
)
from typing_extensions import TypedDict

from idum.allocation import Rule
from idum.errors import IdumError, explained, quoted
from idum.tables.ids import user_id

Id = Annotated[str, PlainValidator(user_id, json_schema_input_type=str | int)]
FEATURES = "Each feature's name and value: a number, text, true, false, or null for missing."
Features = Annotated[dict[str, Any], Field(description=FEATURES)]
AllowUnmatched = Annotated[
    bool, Field(strict=True, description="Go on, though ids miss as if by mistake.")
]
Closed = ConfigDict(extra="forbid")
LARGEST_OBJECT = 2**20
"""In bytes: one user's features, a rule, or a campaign's terms."""
MOST_VALUES = 4_000_000


class FromCampaign(BaseModel):
    model_config = Closed
    campaign: str
    dry_run: bool = Field(False, strict=True, description="Store nothing and spend nothing.")
    reconsider: bool = Field(
        False, strict=True, description="Consider again those turned away for want of money."
    )
    allow_unmatched: AllowUnmatched = False


class Fields(RootModel[dict[str, Any]]):
    """Any JSON object."""


class MoveRequest(BaseModel):
    model_config = Closed
    model: str | None = None
    force: bool = False


class ExclusionsRequest(BaseModel):
    model_config = Closed
    ids: Annotated[list[Id], FailFast()]
    allow_unmatched: AllowUnmatched = False


def _keeping_yes_or_no(value: Any, as_number: Callable[[Any], float]) -> float:
    """So that true and false can be refused where the outcome is an amount."""
    return value if isinstance(value, bool) else as_number(value)


@with_config(Closed)
class Outcome(TypedDict):
    id: Id
    outcome: Annotated[float, Field(ge=-1e15, le=1e15), WrapValidator(_keeping_yes_or_no)]


class OutcomesRequest(BaseModel):
    model_config = Closed
    outcomes: Annotated[list[Outcome], FailFast()]
    complete: bool = Field(
        False,
        strict=True,
        description="Every conversion in a closed window has now been sent: free the rest.",
    )
    allow_unmatched: AllowUnmatched = False


class UserRequest(BaseModel):
    model_config = Closed
    features: Features


Refusal = Literal["unknown_user", "stale_features", "invalid_features"]


class Scored(TypedDict):
    id: NotRequired[str]
    baseline: float
    uplift: dict[str, float]
    ood: bool


class Unscored(TypedDict):
    id: str
    error: Refusal
    detail: NotRequired[str]


class UpliftAnswer(TypedDict):
    model: str
    results: list[Scored | Unscored]


class Assignment(TypedDict):
    id: NotRequired[str]
    offer: str | None
    cost: float
    uplift: NotRequired[float]
    reason: str
    detail: NotRequired[str]


class AssignAnswer(TypedDict):
    model: str
    spend: float
    worst_case_spend: NotRequired[float]
    expected_uplift: float
    expected_profit: NotRequired[float]
    upper_bound: float
    assignments: list[Assignment]


class CampaignAnswer(TypedDict):
    """`decided`, `spend` and `expected_uplift` count only what this request decided."""

    model: str
    campaign: str
    dry_run: bool
    decided: int
    spend: float
    expected_uplift: float
    remaining: float
    new: list[str]
    """The ids that this request decided. Any other answer is a repeat, or was not stored."""
    notes: NotRequired[list[str]]
    assignments: list[Assignment]


class StoredUser(TypedDict):
    id: str
    features: Features
    updated: str
    stale: bool


class Problem(TypedDict):
    """Every error has this shape."""

    error: str
    detail: str


Body = TypeVar("Body", bound=BaseModel)


def parse(shape: type[Body], body: bytes) -> Body:
    """Decoded, a value is many times its size, so a flood of them is refused unread."""
    if shape not in (ExclusionsRequest, OutcomesRequest) and len(body) > LARGEST_OBJECT:
        raise IdumError(f"Features, terms or a rule take at most {LARGEST_OBJECT:,} bytes.")
    if sum(body.count(mark) for mark in b",[{") > MOST_VALUES:
        raise IdumError("The list is too long. Send at most a million users in one request.")
    try:
        return shape.model_validate_json(body)
    except ValidationError as error:
        raise IdumError(explained(error)) from None


def parse_rule(text: bytes) -> Rule | FromCampaign:
    for_campaign = "campaign" in parse(Fields, text).root
    return parse(FromCampaign, text) if for_campaign else parse(Rule, text)


def as_stored(features: Features) -> str:
    """Features as JSON. With no model to ask, any value that one could read is allowed."""
    for name, value in features.items():
        if isinstance(value, list | dict) or (
            isinstance(value, float) and not math.isfinite(value)
        ):
            raise IdumError(
                f"Feature {quoted(name)} must be a finite number, text, true, false or null."
            )
    return json.dumps(features, separators=(",", ":"))
