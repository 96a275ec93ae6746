"""A campaign as the ledger holds it: its terms, its money, and what it has seen."""

from collections.abc import Collection
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field, WithJsonSchema

from idum.allocation.money import as_money, budget_units
from idum.drift.feed import Signs
from idum_service.campaigns import demand
from idum_service.campaigns.decision import TURNED_AWAY, Answer
from idum_service.campaigns.demand import DemandHistogram
from idum_service.campaigns.recent_feed import Recent
from idum_service.campaigns.shared_list import SharedList
from idum_service.campaigns.state import PauseReason, State
from idum_service.campaigns.terms import Terms

FORECAST_SHARE = 0.03
FORECAST_USERS = 1_000
"""The forecast remembers about this share of the audience, and at least this many users."""
Closure = Literal["not_started", "ended", "paused"]
ExactMoney = Annotated[Decimal, WithJsonSchema({"type": "number"})]
"""A JSON number with every digit. pydantic would write a string, so msgspec encodes the dump."""


class Spend(BaseModel):
    """A campaign's money. Every command, route, page and gauge shows these figures."""

    spent: ExactMoney = Field(description="`paid` and `reserved` together.")
    reserved: ExactMoney = Field(description="Held for offers that may still be redeemed.")
    paid: ExactMoney = Field(description="What the offers have really cost.")
    overspent: ExactMoney = Field(description="The part of `paid` that is beyond the budget.")
    remaining: ExactMoney = Field(description="What may still be issued.")


@dataclass
class Campaign:
    id: int
    name: str
    model: str
    """Its version, or "" for a campaign with no model."""
    terms: Terms
    spent: int
    """Paid and reserved, in millionths. Only a late conversion takes it past the budget."""
    state: State
    shared_list: SharedList = field(default_factory=SharedList)
    """The exclusion list of all campaigns, as it stood when this one was read."""

    @property
    def excluded(self) -> int:
        """The ids on its own exclusion list, and on that of all campaigns."""
        return self.state.excluded + self.shared_list.excluded

    @property
    def budget(self) -> int:
        return budget_units(self.terms.budget)

    def held_back(self, now: float) -> int:
        """Money that was released by a call whose clock was ahead of this one's."""
        return self.state.releasing if self.closed_until(now) < self.state.releasing_until else 0

    def left(self, now: float) -> int:
        return max(0, self.budget - self.spent - self.held_back(now))

    @property
    def left_to_explore(self) -> int:
        uniform = self.terms.uniform
        return int(uniform.budget * self.budget) - self.state.explored if uniform else 0

    @property
    def allowance(self) -> int:
        """The most that it may spend: less than its budget, if it has only to learn."""
        trial = None if self.terms.uniform else self.state.trial
        return trial.allowance(self.budget) if trial else self.budget

    @property
    def left_to_learn(self) -> int:
        """What the allowance leaves of the budget."""
        if self.allowance == self.budget:
            return self.budget
        return max(0, self.allowance - self.state.explored)

    def book(self, decisions: Collection[Answer], live: bool) -> None:
        """Count and pay for users' first decisions."""
        state = self.state
        state.decided += len(decisions)
        state.arrivals += len(decisions) * live
        for decision in decisions:
            if decision.reason in TURNED_AWAY:
                state.turned_away += 1
            elif decision.reason == "holdout":
                state.held_out += 1
            elif decision.reason == "explore":
                state.explored += decision.cost
        self._issue(decisions)

    def book_again(self, decisions: Collection[Answer]) -> None:
        """Count and pay for the second decisions of users who had been turned away."""
        self.state.turned_away -= len(decisions)
        self.state.reconsidered += len(decisions)
        self._issue(decisions)

    def _issue(self, decisions: Collection[Answer]) -> None:
        issued = self.state.issued
        for decision in decisions:
            if decision.offer is not None:
                self.spent += decision.cost
                issued[decision.offer] = issued.get(decision.offer, 0) + 1
                if self.terms.offers[decision.offer].deferred:
                    self.state.reserved += decision.cost

    def spend(self, now: float) -> Spend:
        paid = self.spent - self.state.reserved
        reserved = self.state.reserved + self.held_back(now)
        return Spend(
            spent=as_money(paid + reserved),
            reserved=as_money(reserved),
            paid=as_money(paid),
            overspent=as_money(max(0, paid - self.budget)),
            remaining=as_money(self.left(now)),
        )

    @property
    def explores_only(self) -> bool:
        """No model has shown an effect of any of its offers, so they go out only at random."""
        facts = self.state.facts
        return facts is not None and self.terms.offers.keys().isdisjoint(facts.shown)

    @property
    def forecast(self) -> DemandHistogram:
        """Recent users, who stand for those to come."""
        return DemandHistogram(
            np.frombuffer(self.state.demand, "<f4").astype(np.float64), self.state.demand_users
        )

    @forecast.setter
    def forecast(self, users: DemandHistogram) -> None:
        self.state.demand = users.demand.astype("<f4").tobytes()
        self.state.demand_users = users.users

    def expect_more_like(self, users: DemandHistogram) -> DemandHistogram:
        """Add them to the forecast, in which earlier users count for ever less, and return it."""
        memory = max(FORECAST_USERS, FORECAST_SHARE * self.terms.audience)
        forecast = self.forecast + users
        self.forecast = forecast = forecast.resized(min(forecast.users, memory))
        return forecast

    @property
    def valuation(self) -> tuple[object, ...]:
        """All that a user's gains and demand depend on. A change makes scores stale."""
        terms = self.terms
        state = self.state
        return self.model, terms.offers, terms.value, not terms.uniform, state.top, state.boldness

    def closure(self, now: float) -> Closure | None:
        """Why it decides for nobody at this time, if so."""
        if self.terms.starts and now < self.terms.starts.timestamp():
            return "not_started"
        if self.terms.ends and now >= self.terms.ends.timestamp():
            return "ended"
        return "paused" if self.state.paused else None

    def closed_until(self, now: float) -> float:
        """The outcome windows of decisions made up to this time have closed."""
        return now - self.terms.outcome_window.total_seconds()

    def stamp(self, now: float) -> float:
        """Note a call's clock, and give the time to put on its decisions.

        A clock that is behind would close their windows early, so that time is never before both
        of the last two calls. One call whose clock is ahead does not move it.
        """
        state = self.state
        earliest = min(state.clocks, default=state.created)
        state.clocks = (*(state.clocks or [state.created])[-1:], now)
        return max(now, earliest, state.released_until + 1e-3)

    def users_to_come(self, now: float, live: bool | None = None) -> float:
        """For a `live` call or a mailing; by default, for whichever has brought the most users.

        A mailing is no arrival, so time that passes without arrivals does not mean that no more
        mailings will come.
        """
        state = self.state
        planned = max(0, self.terms.audience - state.decided)
        if self.terms.ends is None:
            return planned
        seconds_open = now - self._opened - state.paused_seconds
        paced = demand.users_to_come(
            planned, state.arrivals, seconds_open, self.terms.ends.timestamp() - now
        )
        if live is None:
            live = 2 * state.arrivals > state.decided
        return paced if live else max(planned, paced)

    def pause(self, now: float, why: PauseReason) -> None:
        if not self.state.paused:
            self.state.paused = why
            self.state.paused_at = now

    def watch_feed(self, signs: Signs, users: int, now: float) -> None:
        """Pause if recent users, these too, show a fault in a feature that the model depends on."""
        broken = self.state.recent.add(signs, users)
        if broken and self.terms.pause_on_ood:
            self.pause(now, "out_of_distribution")
            self.state.paused_because = tuple(broken)

    def resume(self, now: float) -> None:
        if self.state.paused:
            self.state.paused_seconds += max(0.0, now - max(self.state.paused_at, self._opened))
            self.state.paused = None
            self.state.paused_because = ()
            self.state.recent = Recent()

    @property
    def _opened(self) -> float:
        return max(self.state.created, self.terms.starts.timestamp() if self.terms.starts else 0)
