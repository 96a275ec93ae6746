"""Who may get an offer, and the limits beside a budget. Rules and campaigns share these."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, NotRequired, Self, TypedDict, cast

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from idum.allocation.conditions import Conditions, Fields, meet
from idum.allocation.money import UNIT, Money, as_money, budget_units
from idum.allocation.offer import optional
from idum.arrays import Flags, Floats, Indices, Integers
from idum.errors import IdumError, listed, quoted
from idum.tables import find_column

MOST_LIMITS = 200
Count = Annotated[int, Field(ge=0, le=10**12, strict=True)]
Period = Annotated[timedelta, Field(ge=timedelta(seconds=1), le=timedelta(days=3_650))]


class LimitUse(TypedDict):
    """A limit as it was given, and how much of it is `used`: money, or offers."""

    budget: NotRequired[Decimal]
    count: NotRequired[int]
    where: NotRequired[Conditions]
    offer: NotRequired[str]
    used: Decimal | int


class Limit(BaseModel):
    """A `budget` or a `count` of offers, narrowed by any of `where`, `offer` and `per`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    budget: Money | None = optional("The most to spend.")
    count: Count | None = optional("The most offers to make.")
    where: Conditions | None = optional("It counts only the users who meet these conditions.")
    offer: str | None = optional("It counts only this offer.")
    per: Period | None = optional("It starts afresh in each such period. For campaigns only.")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.budget is None) == (self.count is None):
            raise ValueError("Give a limit either a budget or a count")
        return self

    @property
    def capacity(self) -> int:
        """In millionths of money, or in offers."""
        return self.count or 0 if self.budget is None else budget_units(self.budget)

    def with_use(self, used: int) -> LimitUse:
        """`used` is in the units of `capacity`."""
        amount = used if self.budget is None else as_money(used)
        return cast(LimitUse, self.model_dump() | {"used": amount})


@dataclass(frozen=True, slots=True)
class Standing:
    """How the conditions fall for some users."""

    eligible: Flags
    """[users]"""
    within: Flags
    """[users, limits]: the limit's `where` holds for the user."""

    def __getitem__(self, users: Indices | Flags | slice) -> Standing:
        return Standing(self.eligible[users], self.within[users])

    @classmethod
    def joined(cls, parts: Sequence[Standing]) -> Standing:
        return cls(
            np.concatenate([part.eligible for part in parts]),
            np.concatenate([part.within for part in parts]),
        )


@dataclass(frozen=True, slots=True)
class Scopes:
    """What each limit counts, for the users who are within it."""

    covers: Flags
    """[limits, offers]"""
    counts: Flags
    """[limits]: it counts offers, and not their cost."""

    def after_budget(self) -> Scopes:
        """With a first limit that counts the cost of every offer."""
        covers = np.pad(self.covers, ((1, 0), (0, 0)), constant_values=True)
        return Scopes(covers, np.append(False, self.counts))

    def tolls(self, prices: Floats, within: Flags, costs: Integers | Floats) -> Floats:
        """[users, offers]: what the limits charge at these `prices`, for a unit of each."""
        by_offer = prices[:, None] * self.covers
        counts = self.counts[:, None]
        return within @ (by_offer * counts) + within @ (by_offer * ~counts) * costs

    def use(self, shares: Floats, within: Flags, costs: Integers | Floats) -> Floats:
        """[limits]: what is taken of each, if users get these `shares` [users, offers]."""
        taken = np.where(self.counts[:, None], within.T @ shares, within.T @ (shares * costs))
        return (taken * self.covers).sum(1)


class Restrictions(BaseModel):
    """The rules that need no clock and no ledger."""

    eligible: Conditions = Field({}, description="Conditions that a user must meet.")
    limits: tuple[Limit, ...] = Field((), max_length=MOST_LIMITS)
    min_return: float | None = Field(
        None,
        ge=0,
        le=1e12,
        strict=True,
        description="The least gain for each unit of money: profit if there is a value, or uplift.",
    )

    @property
    def named_fields(self) -> list[str]:
        """The fields that the conditions read."""
        wheres = (limit.where or {} for limit in self.limits)
        return list(dict.fromkeys(name for each in (self.eligible, *wheres) for name in each))

    def standing(self, users: Fields) -> Standing:
        within = np.ones((len(users), len(self.limits)), bool)
        for index, limit in enumerate(self.limits):
            if limit.where:
                within[:, index] = meet(users, limit.where)
        return Standing(meet(users, self.eligible), within)

    def unconditioned(self, users: int) -> Standing:
        """For users whose fields are not at hand, as if they met every condition."""
        return Standing(np.ones(users, bool), np.ones((users, len(self.limits)), bool))

    def scopes(self, offers: Collection[str]) -> Scopes:
        """A limit on an offer that is not among these is an error."""
        covers = np.ones((len(self.limits), len(offers)), bool)
        for index, limit in enumerate(self.limits):
            if limit.offer is not None:
                if (name := find_column(limit.offer, offers)) is None:
                    raise IdumError(
                        f"limits[{index}] names the offer {quoted(limit.offer)}. "
                        f"The offers are {listed(offers)}."
                    )
                covers[index] = [offer == name for offer in offers]
        return Scopes(covers, np.array([limit.budget is None for limit in self.limits], bool))

    def returns_enough(self, gains: Floats, costs: Integers) -> Flags:
        """[users, offers]: which offers meet `min_return`. Costs are in millionths."""
        if self.min_return is None:
            return np.ones(gains.shape, bool)
        return gains >= self.min_return / UNIT * costs
