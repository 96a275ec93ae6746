"""How a campaign stands: its terms, its money and its counts."""

from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer

from idum.allocation.limits import Limit
from idum.allocation.money import as_money
from idum_service.campaigns.campaign import Campaign, Closure, ExactMoney, Spend
from idum_service.campaigns.reporting.notes import notes
from idum_service.campaigns.state import PauseReason
from idum_service.campaigns.terms import Terms

Seconds = Annotated[timedelta, PlainSerializer(timedelta.total_seconds, return_type=float)]


class LimitStatus(Limit):
    """A limit, and how it stands: in money or in offers, and with `per` in the present period."""

    used: ExactMoney = Field(description="The offers made, or the money paid and reserved.")
    expected: ExactMoney = Field(description="The forecast for its coupons that are out.")
    remaining: ExactMoney = Field(description="What may still be issued.")


class _Heading(BaseModel):
    """The first fields of a status. pydantic puts those of the last base class first."""

    name: str
    model: str | None = Field(description="The version of the model that decides, if any.")
    status: Literal["running"] | Closure
    paused: PauseReason | None
    paused_because: list[str] = Field(
        description="Why it paused itself: the features whose feed looked broken, or the evidence "
        "of harm or loss."
    )


class CampaignStatus(Spend, Terms, _Heading):
    """A campaign's terms, what it has spent, and whom it has decided for."""

    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    limits: tuple[LimitStatus, ...]
    outcome_window: Seconds = Field(description="In seconds.")
    cooldown: Seconds | None = Field(description="In seconds.")
    on_pace: float = Field(description="The spend by now, at an even rate for each user.")
    issued: dict[str, int] = Field(description="How many of each offer were made.")
    decided: int = Field(description="Users with a decision.")
    held_out: int = Field(description="Those of them in the hold-out.")
    excluded: int = Field(description="Ids on its exclusion list, plus `excluded_everywhere`.")
    excluded_everywhere: int = Field(description="Ids on the exclusion list of all campaigns.")
    turned_away: int = Field(description="Users who got nothing for want of money.")
    barred: int = Field(description="Users who were ineligible, or in their cooldown.")
    redeemed: int = Field(description="Discounts granted to checkout, and not cancelled.")
    refused: int = Field(description="Valid coupons that checkout was refused for want of money.")
    explores_only: bool = Field(description="No model has shown an effect of any of its offers.")
    notes: list[str]

    @classmethod
    def of(cls, campaign: Campaign, now: float) -> Self:
        terms = campaign.terms
        state = campaign.state
        all_users = max(state.decided + campaign.users_to_come(now), 1)
        return cls(
            name=campaign.name,
            model=campaign.model or None,
            status=campaign.closure(now) or "running",
            paused=state.paused,
            paused_because=list(state.paused_because),
            **campaign.spend(now).model_dump(),
            **terms.model_dump(exclude={"limits"}),
            limits=tuple(_limits(campaign, now)),
            on_pace=round(float(terms.budget) * state.decided / all_users, 2),
            issued={offer: state.issued.get(offer, 0) for offer in terms.offers},
            decided=state.decided,
            held_out=state.held_out,
            excluded=campaign.excluded,
            excluded_everywhere=campaign.shared_list.excluded,
            turned_away=state.turned_away,
            barred=state.barred,
            redeemed=state.redeemed,
            refused=state.refused,
            explores_only=campaign.explores_only,
            notes=notes(campaign, now),
        )


def _limits(campaign: Campaign, now: float) -> Iterator[LimitStatus]:
    liability = campaign.reviewed(now)
    for limit, account in zip(campaign.terms.limits, campaign.accounts.at(now), strict=True):
        unit = Decimal if limit.budget is None else as_money
        yield LimitStatus(
            **dict(limit),
            used=unit(account.used),
            expected=unit(round(account.to_pay)),
            remaining=unit(
                liability.left(limit.capacity, limit.capacity - account.used, account.to_pay)
            ),
        )
