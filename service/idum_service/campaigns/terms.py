"""What a campaign's owner decides."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AwareDatetime, ConfigDict, Field, ValidationError, model_validator

from idum.allocation import Offer
from idum.allocation.limits import Period, Restrictions
from idum.allocation.money import Money
from idum.errors import IdumError, explained, quoted
from idum_service.campaigns import term_defaults as defaults

Share = Annotated[float, Field(ge=0, le=1, strict=True)]
Window = Annotated[timedelta, Field(ge=timedelta(0), le=timedelta(days=3_650))]


def _field(term: defaults.Term[Any]) -> Any:
    return Field(term.default, description=term.meaning, validate_default=True)


class Uniform(NamedTuple):
    """The share of users who get an arm at random, and the most of the budget that it may take."""

    users: float
    budget: float


class Terms(Restrictions):
    """A campaign's offers, its budget, and how it is run."""

    model_config = ConfigDict(extra="forbid", frozen=True, ser_json_timedelta="float")

    offers: dict[str, Offer] = Field(min_length=1)
    budget: Money
    audience: int = Field(gt=0, le=10**12, strict=True, description=defaults.AUDIENCE.meaning)
    holdout: Share = _field(defaults.HOLDOUT)
    explore: Share | None = _field(defaults.EXPLORE)
    explore_budget: Share | None = _field(defaults.EXPLORE_BUDGET)
    value: float | None = Field(
        None, gt=0, le=1e12, strict=True, description="Money earned for each unit of outcome."
    )
    lower_is_better: bool | None = _field(defaults.LOWER_IS_BETTER)
    starts: AwareDatetime | None = None
    ends: AwareDatetime | None = None
    outcome_window: Window = _field(defaults.OUTCOME_WINDOW)
    cooldown: Period | None = _field(defaults.COOLDOWN)
    pause_on_ood: bool = _field(defaults.PAUSE_ON_OOD)
    pause_on_harm: bool = _field(defaults.PAUSE_ON_HARM)

    @property
    def uniform(self) -> Uniform | None:
        """The exploration that the owner has set. None leaves it to the model's doubt."""
        if self.explore is None and self.explore_budget is None:
            return None
        return Uniform(
            defaults.UNIFORM_USERS if self.explore is None else self.explore,
            defaults.UNIFORM_BUDGET if self.explore_budget is None else self.explore_budget,
        )

    def charged(self, when: str) -> list[str]:
        """The offers that are charged so."""
        return [name for name, offer in self.offers.items() if offer.charged == when]

    @classmethod
    def checked(cls, given: Mapping[str, object]) -> Self:
        """Validated, with any mistake in plain words."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise IdumError(explained(error)) from None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.uniform and self.holdout + self.uniform.users > 1:
            raise ValueError("holdout and explore add up to more than 1")
        if self.starts and self.ends and self.ends <= self.starts:
            raise ValueError("ends should be after starts")
        if not self.outcome_window and any(offer.deferred for offer in self.offers.values()):
            raise ValueError(
                "An offer charged on conversion or redemption needs an outcome_window above 0"
            )
        for name in self.charged("on_conversion"):
            if self.offers[name].face is None:
                raise ValueError(
                    f"{quoted(name)} is charged on conversion, so the most that it can cost is "
                    "reserved. Give it a max_discount, or charge it on_redemption"
                )
        return self
