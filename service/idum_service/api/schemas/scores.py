"""The bodies of /uplift and /assign, apart from their users, which the fast path decodes.

Responses are TypedDicts, since a model for each user would cost more than scoring them does.
"""

from typing import Annotated, NotRequired, TypedDict

from pydantic import Field

from idum.allocation.conditions import Conditions
from idum.metrics.intervals import Interval
from idum_service.api.bodies import RequestBody
from idum_service.api.schemas.fields import AllowUnmatched
from idum_service.scoring.results import UpliftResult


class FromCampaign(RequestBody):
    """Asks a campaign to decide, in place of a rule."""

    campaign: str
    dry_run: bool = Field(False, strict=True, description="Store nothing and spend nothing.")
    reconsider: bool = Field(
        False, strict=True, description="Consider again those turned away for want of money."
    )
    allow_unmatched: AllowUnmatched = False


class UpliftResponse(TypedDict):
    """A result for each user, in the request's order."""

    model: str
    results: list[UpliftResult]


class RuleAssignment(TypedDict):
    """One user's offer, if any, and the reason."""

    id: NotRequired[str]
    offer: str | None
    cost: float
    uplift: NotRequired[float]
    reason: str
    detail: NotRequired[str]


class RuleLimit(TypedDict):
    """A limit as it was given, and how much of it is `used`: money, or offers."""

    budget: NotRequired[float]
    count: NotRequired[int]
    where: NotRequired[Conditions]
    offer: NotRequired[str]
    used: float


class AssignResponse(TypedDict):
    """The offers under a rule, and what they should bring in all."""

    model: str
    spend: float
    worst_case_spend: NotRequired[float]
    incremental: Annotated[
        Interval, Field(description="The outcomes gained, as held-out users like these showed.")
    ]
    profit: NotRequired[
        Annotated[Interval, Field(description="`incremental` times `value`, less `spend`.")]
    ]
    expected_uplift: float
    expected_profit: NotRequired[float]
    upper_bound: float
    limits: NotRequired[list[RuleLimit]]
    assignments: list[RuleAssignment]
