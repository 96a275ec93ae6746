"""The rule of an allocation, checked in one place for Python, the command line and HTTP."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, Self, TypedDict, Unpack

from pydantic import ConfigDict, Field, ValidationError, model_validator

from idum.allocation.limits import Limit, Restrictions, Scopes
from idum.allocation.money import Money
from idum.allocation.offer import Offer, cheapest_first
from idum.bundle.arms import arm_named, scored_arms
from idum.bundle.manifest import Manifest
from idum.errors import IdumError, explained, quoted

Amount = Decimal | float | str
OfferCosts = Mapping[str, Amount | Offer | Mapping[str, Amount]]
"""Each arm's name, and its cost or its whole offer."""

IDLE_TERMS = ("audience", "outcome_window", "pause_on_ood", "pause_on_harm")
"""Terms of a campaign that would change nothing in one allocation."""
CAMPAIGN_TERMS = (
    *("cooldown", "holdout", "explore", "explore_budget", "starts", "ends", "lower_is_better"),
    *IDLE_TERMS,
)
CAMPAIGNS_ONLY = "is only for a campaign, and a rule decides once and stores nothing"


class RuleParts(TypedDict, total=False):
    """A rule's fields, as keyword arguments. None is as good as left out."""

    offers: OfferCosts | None
    budget: Amount | None
    top_k: int | None
    value: float | None
    eligible: Mapping[str, Any] | None
    limits: Sequence[Limit | Mapping[str, Any]] | None
    min_return: float | None
    force: bool | None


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

    @model_validator(mode="before")
    @classmethod
    def _no_campaign(cls, given: Any) -> Any:
        for name in CAMPAIGN_TERMS if isinstance(given, Mapping) else ():
            if name in given:
                raise ValueError(f"{name} {CAMPAIGNS_ONLY}. Leave it out, or run a campaign")
        return given

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.budget is None and self.top_k is None:
            raise ValueError("Give a budget, top_k, or both")
        priced = (self.budget, self.value, *(limit.budget for limit in self.limits))
        if self.offers is None and any(part is not None for part in priced):
            raise ValueError("A budget or a value needs offers, each with its cost")
        if self.offers is None and self.min_return is not None:
            raise ValueError("min_return needs offers, each with its cost")
        for index, limit in enumerate(self.limits):
            if limit.per is not None:
                raise ValueError(
                    f"limits[{index}].per {CAMPAIGNS_ONLY}. Leave it out, or run a campaign"
                )
        return self

    @classmethod
    def given(
        cls, terms: Rule | Mapping[str, Any] | None = None, **parts: Unpack[RuleParts]
    ) -> Self:
        """The rule in `terms`, with any `parts` in place of its own fields.

        `terms` may be a campaign's, if all that is particular to a campaign is idle or unset.
        """
        fields = {
            name: part
            for name, part in dict(terms or {}).items()
            if name not in IDLE_TERMS and (part or name not in CAMPAIGN_TERMS)
        }
        fields |= {name: part for name, part in parts.items() if part is not None}
        if isinstance(offers := fields.get("offers"), Mapping):
            fields["offers"] = {
                str(arm): cost if isinstance(cost, Offer | Mapping) else {"cost": cost}
                for arm, cost in offers.items()
            }
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise IdumError(explained(error)) from None

    @classmethod
    def of(
        cls,
        offers: OfferCosts | None,
        budget: Amount | None,
        top_k: int | None,
        value: float | None,
        force: bool = False,
    ) -> Self:
        return cls.given(offers=offers, budget=budget, top_k=top_k, value=value, force=force)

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

    def scopes_for(self, manifest: Manifest) -> Scopes:
        """Over `offers_for`. A limit names an offer as the rule spells it."""
        spelt = {arm_named(manifest, name): name for name in self.offers or ()}
        return self.scopes([spelt.get(arm, arm) for arm in self.offers_for(manifest)])
