"""What a campaign's owner decides."""

from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, model_validator

from idum.allocation import Offer
from idum.allocation.money import Money

Share = Annotated[float, Field(ge=0, le=1, strict=True)]


class Terms(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, ser_json_timedelta="float")

    offers: dict[str, Offer] = Field(min_length=1)
    budget: Money
    audience: int = Field(
        gt=0, le=10**12, strict=True, description="How many users are expected in all."
    )
    holdout: Share = 0.1
    explore: Share = 0.05
    explore_budget: Share = Field(
        0.1, description="The share of the budget that exploration may spend."
    )
    value: float | None = Field(
        None, gt=0, le=1e12, strict=True, description="Money earned for each unit of outcome."
    )
    starts: AwareDatetime | None = None
    ends: AwareDatetime | None = None
    outcome_window: timedelta = Field(
        timedelta(days=7),
        ge=timedelta(0),
        le=timedelta(days=3_650),
        description="How long after a decision its outcome is known: seconds, or such as P7D.",
    )
    pause_on_ood: bool = Field(
        True, description="Pause when most recent users are out of distribution."
    )

    def shown(self) -> dict[str, Any]:
        """As in an answer, with the window in seconds."""
        return self.model_dump() | {"outcome_window": self.outcome_window.total_seconds()}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.holdout + self.explore > 1:
            raise ValueError("holdout and explore add up to more than 1")
        if self.starts and self.ends and self.ends <= self.starts:
            raise ValueError("ends should be after starts")
        if not self.outcome_window and any(offer.deferred for offer in self.offers.values()):
            raise ValueError("An offer charged on conversion needs an outcome_window above 0")
        return self
