"""The shapes of requests and answers, and the one way in which a body is read."""

import json
import math
from typing import Annotated, Any, Literal, NotRequired, TypeVar

import msgspec
from pydantic import (
    BaseModel,
    ConfigDict,
    FailFast,
    Field,
    PlainValidator,
    RootModel,
    ValidationError,
    with_config,
)
from typing_extensions import TypedDict

from idum import values
from idum.allocation import Rule
from idum.errors import IdumError, explained, quoted

Id = Annotated[str, PlainValidator(values.user_id, json_schema_input_type=str | int)]
Features = Annotated[
    dict[str, Any],
    Field(
        description=(
            "Each feature's name and value: a number, text, true, false, or null for missing."
        )
    ),
]
Closed = ConfigDict(extra="forbid")


@with_config(Closed)
class User(TypedDict):
    """A user with no `features` is looked up by `id`."""

    id: NotRequired[Id | None]
    features: NotRequired[Features | None]


Users = Annotated[list[User], FailFast()]


class UpliftRequest(BaseModel):
    model_config = Closed
    users: Users


class AssignRequest(Rule):
    users: Users


class CampaignRequest(BaseModel):
    model_config = Closed
    campaign: str
    users: Users
    dry_run: bool = Field(False, strict=True, description="Store nothing and spend nothing.")


class Fields(RootModel[dict[str, Any]]):
    """Any JSON object."""


class MoveRequest(BaseModel):
    model_config = Closed
    model: str | None = None
    force: bool = False


class ExclusionsRequest(BaseModel):
    model_config = Closed
    ids: Annotated[list[Id], FailFast()]


@with_config(Closed)
class Outcome(TypedDict):
    id: Id
    outcome: Annotated[float, Field(ge=-1e15, le=1e15)]


class OutcomesRequest(BaseModel):
    model_config = Closed
    outcomes: Annotated[list[Outcome], FailFast()]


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
    """`decided`, `spend` and `expected_uplift` count only the decisions that this request
    caused.
    """

    model: str
    campaign: str
    dry_run: bool
    decided: int
    spend: float
    expected_uplift: float
    remaining: float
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
    try:
        return shape.model_validate_json(body)
    except ValidationError as error:
        raise IdumError(explained(error)) from None


class _Names(msgspec.Struct):
    campaign: object = msgspec.UNSET


_names = msgspec.json.Decoder(_Names)


def parse_assign(body: bytes) -> AssignRequest | CampaignRequest:
    """Its shape depends on whether it names a campaign.

    msgspec finds that without building the rest.
    """
    try:
        for_campaign = _names.decode(body).campaign is not msgspec.UNSET
    except (msgspec.MsgspecError, RecursionError, UnicodeError):  # `parse` says what is wrong.
        for_campaign = b'"campaign"' in body
    return parse(CampaignRequest, body) if for_campaign else parse(AssignRequest, body)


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
