"""A campaign as the ledger holds it: its terms, its money, and what it has seen."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field, WithJsonSchema

from idum.allocation.money import as_money, budget_units
from idum.arrays import Floats
from idum.drift.feed import Signs
from idum_service.campaigns import demand
from idum_service.campaigns.accounts import Accounts
from idum_service.campaigns.demand import DemandHistogram
from idum_service.campaigns.liability import Liability
from idum_service.campaigns.recent_feed import Recent
from idum_service.campaigns.shared_list import SharedList
from idum_service.campaigns.state import PauseReason, State
from idum_service.campaigns.terms import Terms

DAY = 86_400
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
    expected: ExactMoney = Field(
        description="The forecast of what the coupons that are out will still cost."
    )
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
    _accounts: Accounts | None = field(default=None, repr=False, compare=False)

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

    def unspent(self, now: float) -> int:
        """What is neither paid nor reserved. Checkout may be granted all of it."""
        return max(0, self.budget - self.spent - self.held_back(now))

    def left(self, now: float) -> int:
        """What is not needed for the coupons that are out, nor for their margin."""
        liability = self.reviewed(now)
        return liability.left(self.budget, self.unspent(now), liability.to_pay)

    def to_issue(self, now: float) -> int:
        """What new offers may take in all."""
        liability = self.reviewed(now)
        return liability.room(self.budget, self.unspent(now), liability.to_pay)

    def add_spend(self, amount: int) -> None:
        self.spent += amount
        self.state.unfunded = max(0, self.spent - self.budget)

    def reviewed(self, now: float) -> Liability:
        """The forecast of the coupons that are out, brought up to date."""
        liability = self.state.liability
        if liability.coupons and liability.is_stale(now, life := self.coupon_life(now)):
            before = liability.to_pay
            # With no checkout, a coupon's cost is open until it is reported.
            agreed = self._agreed if liability.checkout_asks else self.state.complete_until + life
            liability.review(now, life, agreed)
            if self.terms.limits and before:
                self.accounts.follow_forecast(liability.to_pay / before)
        return liability

    def coupon_life(self, now: float) -> float:
        """The longest that a coupon which is out stays valid, in seconds from its issue."""
        state = self.state
        promised = state.promised_window * (now < state.promised_until + state.promised_window)
        return max(promised, self.terms.outcome_window.total_seconds(), 1e-3)

    @property
    def corrections(self) -> Floats | None:
        """[offers]: what the redemptions so far say that expected costs should be multiplied by."""
        if not (coupons := self.state.liability.coupons):
            return None
        return np.array([coupons[n].correction if n in coupons else 1.0 for n in self.terms.offers])

    @property
    def untold_offers(self) -> list[str]:
        """Those charged on redemption, while neither checkout nor an outcome has told a cost."""
        told = self.state.liability.checkout_asks or self.state.costs_reported
        return [] if told else self.terms.charged("on_redemption")

    @property
    def origin(self) -> float:
        """Where the limits' periods are counted from: `starts`, or else a midnight in UTC."""
        starts = self.terms.starts
        return starts.timestamp() if starts else self.state.created // DAY * DAY

    @property
    def accounts(self) -> Accounts:
        terms = self.terms
        state = self.state
        known = self._accounts
        if not known or known.limits is not terms.limits or known.periods is not state.accounts:
            state.accounts = state.accounts or [{} for _ in terms.limits]
            scopes = terms.scopes(terms.offers)
            known = Accounts(terms.limits, scopes, list(terms.offers), self.origin, state.accounts)
            self._accounts = known
        return known

    def expire_prices(self) -> None:
        """The limits' prices are then planned again, starting from these."""
        if self.state.price_list:
            self.state.price_list.until_decided = 0

    def forget_past_periods(self, now: float) -> None:
        """A file that is under way dates its decisions by its start."""
        runs = (date for dates in self.state.unfinished.values() for date in dates)
        until = min([self._agreed, now, *(date for date in runs if date > now - DAY)])
        deferred = any(offer.deferred for offer in self.terms.offers.values())
        dropped = self.accounts.forget(until, until - deferred * self.coupon_life(now))
        self.state.counted_from = max(self.state.counted_from, dropped)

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

    def spend(self, now: float) -> Spend:
        paid = self.spent - self.state.reserved
        reserved = self.state.reserved + self.held_back(now)
        return Spend(
            spent=as_money(paid + reserved),
            reserved=as_money(reserved),
            paid=as_money(paid),
            overspent=as_money(max(0, paid - self.budget)),
            expected=as_money(round(self.reviewed(now).to_pay)),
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
        gains = self.model, terms.offers, terms.value, not terms.uniform, state.top, state.boldness
        return *gains, terms.eligible, terms.min_return, [limit.where for limit in terms.limits]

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

    def date_at(self, now: float) -> float:
        """The time to put on a call's decisions.

        A clock that is behind would close their windows early, so that time is never before both
        of the last two calls. One call whose clock is ahead does not move it.
        """
        return max(now, self._agreed, self.state.released_until + 1e-3, self.state.counted_from)

    def stamp(self, now: float) -> float:
        """Note the clock of a call that decides, and give its `date_at`."""
        date = self.date_at(now)
        self.state.clocks = (*(self.state.clocks or [self.state.created])[-1:], now)
        return date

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
    def _agreed(self) -> float:
        """Both of the last two calls said that it was at least this late."""
        return min(self.state.clocks, default=self.state.created)

    @property
    def _opened(self) -> float:
        return max(self.state.created, self.terms.starts.timestamp() if self.terms.starts else 0)
