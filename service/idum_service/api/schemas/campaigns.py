"""The bodies under /campaigns. A campaign's status and readout are typed where they are made."""

from collections.abc import Callable
from typing import Annotated, Any, NotRequired, Self, TypedDict

import polars as pl
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    FailFast,
    Field,
    RootModel,
    WithJsonSchema,
    WrapValidator,
    model_validator,
    with_config,
)

from idum_service.api.bodies import BulkRequestBody, RequestBody
from idum_service.api.schemas.fields import AllowUnmatched, UserId
from idum_service.campaigns.campaign import Spend
from idum_service.campaigns.ledger.order_table import OrderCells
from idum_service.campaigns.ledger.orders import OrderCounts
from idum_service.campaigns.ledger.reported_costs import LARGEST
from idum_service.campaigns.reporting.status import CampaignStatus
from idum_service.campaigns.terms import Terms


class SomeTerms(Terms):
    """A new campaign needs `offers`, `budget` and `audience`. A change gives only what changes."""

    model_config = ConfigDict(
        json_schema_extra=lambda schema: schema.pop("required"), defer_build=True
    )


class TermsRequest(RootModel[Any]):
    """Terms as they were sent. They are checked once they are joined with the campaign's own."""

    root: Annotated[
        dict[str, Any], BeforeValidator(lambda given: given, json_schema_input_type=SomeTerms)
    ]


TermValue = Annotated[
    Any, WithJsonSchema({"type": ["number", "string", "boolean", "object", "null"]})
]
TermChange = TypedDict("TermChange", {"from": TermValue, "to": TermValue})


class SavedCampaign(CampaignStatus):
    """A campaign's status, and what the request did to it."""

    created: bool
    changed: dict[str, TermChange] = Field(description="By the name of each term that changed.")


class MoveRequest(RequestBody):
    """The model that a campaign is to use."""

    model: str | None = Field(None, description="A version. By default, the current one.")
    force: bool = Field(False, description="Move even if callers must send other features.")


class ExclusionsRequest(BulkRequestBody):
    """Users to add to the exclusion list."""

    ids: Annotated[list[UserId], FailFast()]
    allow_unmatched: AllowUnmatched = False


class ListedResponse(BaseModel):
    """The size of an exclusion list, and what was found of the ids."""

    excluded: int = Field(description="Ids that are excluded now.")
    unmatched: int = Field(description="Ids that no known user has, or that were not listed.")
    already_offered: int = Field(description="Users who had been given an offer.")


class ExclusionsResponse(ListedResponse, CampaignStatus):
    """A campaign's status, and what was found of the ids."""


def _keeping_yes_or_no(value: Any, as_number: Callable[[Any], float]) -> float:
    """So that true and false can be refused where the outcome is an amount."""
    return value if isinstance(value, bool) else as_number(value)


@with_config(ConfigDict(extra="forbid"))
class Outcome(TypedDict):
    """One user's total `outcome` and discount (`cost`) or, with a `time`, one order's."""

    id: UserId
    outcome: Annotated[float, Field(ge=-1e15, le=1e15), WrapValidator(_keeping_yes_or_no)]
    cost: NotRequired[Annotated[float, Field(ge=-LARGEST, le=LARGEST, strict=True)] | None]
    time: NotRequired[Annotated[str, Field(max_length=100)]]


class OutcomesRequest(BulkRequestBody):
    """Outcomes to record."""

    outcomes: Annotated[list[Outcome], FailFast()]
    complete: bool = Field(
        False,
        strict=True,
        description="Every conversion in a closed window has now been sent: free the rest.",
    )
    timezone: str | None = Field(
        None, max_length=100, description="Of times with no zone, such as Europe/Berlin. Else UTC."
    )
    allow_unmatched: AllowUnmatched = False

    @model_validator(mode="after")
    def _orders_or_totals(self) -> Self:
        if len({"time" in each for each in self.outcomes}) > 1:
            raise ValueError("Give every item a time, for orders, or none, for users' totals")
        return self

    def orders(self) -> OrderCells | None:
        """None if the items are totals."""
        if not (self.outcomes and "time" in self.outcomes[0]):
            return None
        in_words = all(type(each["outcome"]) is bool for each in self.outcomes)
        kinds = {"id": pl.String, "outcome": pl.Boolean if in_words else pl.Float64}
        kinds |= {"time": pl.String, "cost": pl.Float64}
        return OrderCells(
            *(
                pl.Series(field, [each.get(field) for each in self.outcomes], kind, strict=False)
                for field, kind in kinds.items()
            )
        )


class OutcomesResponse(Spend):
    """What became of the outcomes, and the campaign's money after them."""

    recorded: int
    unknown: int = Field(description="Ids for which the campaign has no decision.")
    unfunded: int = Field(description="Conversions whose money had already gone to others.")
    withdrawn: int = Field(description="Earlier outcomes that a zero has replaced.")
    cost_without_offer: int = Field(0, description="Users with a cost, not stored, and no offer.")
    orders: OrderCounts | None = None
    notes: list[str] = Field([], description="What was assumed of the orders, or looks wrong.")
