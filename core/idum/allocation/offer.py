"""An offer: an amount or a percentage off, and when the shop pays for it."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from idum.allocation.money import AS_NUMBER, Money, cost_units

Percent = Annotated[Decimal, Field(gt=0, le=100, allow_inf_nan=False), AS_NUMBER]


def optional(description: str) -> Any:
    """A field that is left out of a dump unless it was given."""
    return Field(None, description=description, exclude_if=lambda given: given is None)


class Offer(BaseModel):
    """An arm with a cost: an amount (`cost`), or a `percent` of the basket."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    cost: Money | None = optional("An amount.")
    percent: Percent | None = optional("A share of the basket, from 0 to 100.")
    min_basket: Money | None = optional("The least basket that it can be redeemed on.")
    max_discount: Money | None = optional("The most that it takes off.")
    charged: Literal["on_issue", "on_conversion", "on_redemption"] = Field(
        default_factory=lambda given: "on_redemption" if given.get("percent") else "on_issue",
        description="By default `on_issue` for an amount, and `on_redemption` for a percentage.",
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.cost is None) == (self.percent is None):
            raise ValueError("Give an offer either a cost or a percent")
        if self.percent and self.charged == "on_issue":
            raise ValueError("A percentage has no cost until it is used: charge it on_redemption")
        return self

    @property
    def deferred(self) -> bool:
        """It costs nothing unless the user takes it up."""
        return self.charged != "on_issue"

    @property
    def face(self) -> int | None:
        """The most that it can cost, in millionths. None for a percentage with no cap."""
        caps = [cap for cap in (self.cost, self.max_discount) if cap is not None]
        return cost_units(min(caps)) if caps else None

    def discount(self, basket: Decimal) -> int:
        """What it takes off a basket that is large enough, in millionths."""
        off = cost_units(basket if self.percent is None else basket * self.percent / 100)
        return off if self.face is None else min(off, self.face)


def cheapest_first(offers: Mapping[str, Offer]) -> dict[str, Offer]:
    """Amounts, and then percentages."""

    def size(name: str) -> tuple[Decimal, int, str]:
        return offers[name].percent or Decimal(0), offers[name].face or 0, name

    return {name: offers[name] for name in sorted(offers, key=size)}
