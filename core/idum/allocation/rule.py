"""The rule of an allocation, checked in one place for Python, the command line and HTTP."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Self

from pydantic import ConfigDict, Field, ValidationError, model_validator

from idum.allocation.limits import Restrictions
from idum.allocation.money import Money
from idum.allocation.offer import Offer, cheapest_first
from idum.bundle.arms import arm_named, scored_arms
from idum.bundle.manifest import Manifest
from idum.errors import IdumError, explained, quoted

Amount = Decimal | float | str
OfferCosts = Mapping[str, Amount | Offer | Mapping[str, Amount]]
"""Each arm's name, and its cost or its whole offer."""


class Rule(Restrictions):
    """The offers on hand, and the limits on giving them out."""

    model_config = ConfigDict(extra="forbid")

    offers: dict[str, Offer] | None = Field(None, min_length=1)
    budget: Money | None = None
    top_k: int | None = Field(None, ge=0, le=10**12, strict=True)
    value: float | None = Field(
        None, gt=0, le=1e12, strict=True, description="Money earned for each unit of outcome."
    )
    force: bool = Field(
        False, strict=True, description="Spend even if the model showed no effect of these offers."
    )

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.budget is None and self.top_k is None:
            raise ValueError("Give a budget, top_k, or both")
        if self.offers is None and (self.budget is not None or self.value is not None):
            raise ValueError("A budget or a value needs offers, each with its cost")
        return self

    @classmethod
    def of(
        cls,
        offers: OfferCosts | None,
        budget: Amount | None,
        top_k: int | None,
        value: float | None,
        force: bool = False,
    ) -> Self:
        given = offers and {
            str(arm): cost if isinstance(cost, Offer | Mapping) else {"cost": cost}
            for arm, cost in offers.items()
        }
        try:
            return cls.model_validate(
                {"offers": given, "budget": budget, "top_k": top_k, "value": value, "force": force}
            )
        except ValidationError as error:
            raise IdumError(explained(error)) from None

    @classmethod
    def optional(
        cls,
        offers: OfferCosts | None,
        budget: Amount | None,
        top_k: int | None,
        value: float | None,
    ) -> Self | None:
        parts = (offers, budget, top_k, value)
        return None if all(part is None for part in parts) else cls.of(*parts)

    def offers_for(self, manifest: Manifest) -> dict[str, Offer]:
        """The offers under the model's names for them, cheapest first.

        No offers is every arm, free.
        """
        if self.offers is None:
            return {arm: Offer(cost=Decimal(0)) for arm in sorted(scored_arms(manifest))}
        joined = {}
        for name, offer in self.offers.items():
            arm = arm_named(manifest, name)
            if arm in joined:
                raise IdumError(f"The arm {quoted(arm)} is offered twice.")
            joined[arm] = offer
        return cheapest_first(joined)
