"""What a campaign would do with one budget, and what the model's held-out rows say it would bring.

It follows the campaign's policy, with some users standing for the audience: a share is held out,
some offers are made to learn, and the budget and each limit have their price.
"""

import math
import time
from dataclasses import dataclass
from typing import Self, TypedDict

import numpy as np

from idum.allocation.calibration import ArmCalibration, calibrations
from idum.allocation.limit_prices import limit_prices
from idum.allocation.limits import Standing
from idum.allocation.money import UNIT
from idum.allocation.offer_values import OfferValues
from idum.allocation.permission import any_shown
from idum.allocation.totals import Recipients, held_out_total, profit_of
from idum.arrays import Floats, Integers
from idum.bundle.manifest import Manifest
from idum.metrics.intervals import NORMAL_95, Interval
from idum.scoring.scorer import Scores
from idum_service.campaigns.liability import Liability
from idum_service.campaigns.policy.appraisal import options_from, under_conditions, usual_cost
from idum_service.campaigns.policy.boldness import boldness_for
from idum_service.campaigns.policy.choice import expected_shares, jittered
from idum_service.campaigns.policy.eligibility import Options
from idum_service.campaigns.policy.offer_costs import coupon_priors
from idum_service.campaigns.policy.pricing import Price, price_for
from idum_service.campaigns.policy.randomisation import Draws, cost_to_explore
from idum_service.campaigns.policy.trial import trial_for
from idum_service.campaigns.reporting.holdout_size import holdout_needed
from idum_service.campaigns.state import Trial
from idum_service.campaigns.terms import Terms


class Point(TypedDict):
    """A campaign with this budget."""

    budget: float
    offers: int
    explored: int
    """Those of `offers` that are made at random."""
    reserved: float
    """What making them takes from the budget: face value, or a coupon's expected cost."""
    paid: float
    """What they are expected to cost in the end. It is less for offers charged on conversion."""
    incremental: Interval
    profit: Interval | None
    holdout_needed: int | None


@dataclass(frozen=True)
class Planner:
    """A campaign's terms, whatever its budget, and users like those whom it will meet."""

    terms: Terms
    arms: list[ArmCalibration]
    predicted: Floats
    """[rows, offers]: raw uplift."""
    expected_costs: Integers
    """[rows, offers]"""
    options: Options
    top: float
    demand: Floats
    """[bins]: of one such user."""
    trial: Trial | None
    cost_to_explore: float
    manifest: Manifest
    baseline: Floats
    """[rows]"""
    liability: Liability

    @classmethod
    def of(cls, manifest: Manifest, terms: Terms, scores: Scores, standing: Standing) -> Self:
        offers = terms.offers
        boldness = boldness_for(manifest, scores, terms)
        options = under_conditions(options_from(manifest, scores, terms, boldness), standing)
        top = options.top_rate()
        learns_only = not terms.uniform and not any_shown(manifest, offers)
        liability = Liability(coupon_priors(manifest, terms))
        if liability.coupons:  # One usual coupon of each kind sets the margin.
            for name, cost in zip(offers, options.costs.mean(0).tolist(), strict=True):
                if name in liability.coupons:
                    liability.issue(name, cost, 0.0)
            liability.review(0.0, 1.0, 0.0)
        return cls(
            terms,
            calibrations(manifest, offers),
            scores.for_arms(manifest, offers).uplift,
            OfferValues.of(manifest, scores, offers, terms.value).costs,
            options,
            top,
            options.demand(top).resized(1).demand,
            trial_for(manifest, offers, terms, usual_cost(terms, boldness))
            if learns_only
            else None,
            cost_to_explore(terms, boldness.usual_cost),
            manifest,
            scores.baseline,
            liability,
        )

    def at(self, budget: int) -> Point:
        """`budget` is in units of money."""
        terms = self.terms
        options = self.options
        rows, offers = options.gains.shape
        explorers = terms.audience * self._explore_rate(budget)
        chosen_for = max(0.0, terms.audience * (1 - terms.holdout) - explorers)
        allowed = np.ones((rows, offers)) if options.allowed is None else options.allowed
        at_random = explorers / (1 + offers) / rows * allowed
        allowance = self.trial.allowance(budget) if self.trial else budget
        money = (
            min(allowance, self.liability.room(budget, budget, 0.0))
            - (at_random * options.costs).sum()
        )
        chances, selected = self._shares(chosen_for, max(0.0, money), at_random)

        users = chosen_for / rows * chances + at_random
        recipients = [
            Recipients.of(arm, self.predicted[:, index], users[:, index])
            for index, arm in enumerate(self.arms)
        ]
        paid = (users * self.expected_costs).sum(0) / UNIT
        issued = float(users.sum())
        # Real costs differ from the expected ones: then so does the spend, or the number of offers.
        on_coupons = float(paid @ [name in self.liability.coupons for name in terms.offers])
        unsure = NORMAL_95 * self.liability.new_error * on_coupons
        total = float(paid.sum())
        gained = held_out_total(self.arms, recipients)
        incremental = _widened(gained, unsure * gained["estimate"] / (total or 1))
        profit = terms.value and _widened(profit_of(incremental, terms.value, total), unsure)
        return {
            "budget": budget / UNIT,
            "offers": round(issued),
            "explored": round(issued - chosen_for / rows * float(selected.sum())),
            "reserved": round(float((users * options.costs).sum()) / UNIT, 2),
            "paid": round(total, 2),
            "incremental": incremental,
            "profit": profit or None,
            "holdout_needed": holdout_needed(
                self.manifest,
                self.baseline,
                np.minimum(users.sum(1) * rows / (chosen_for + explorers or 1), 1),
                terms.audience,
                incremental["estimate"] / (issued or 1),
            ),
        }

    def enough(self) -> float:
        """The least budget that turns away no offer worth making, but for the limits."""
        terms = self.terms
        each = float(self.demand.sum())
        served = terms.audience * (1 - terms.holdout)
        if terms.limits:
            chances, _ = self._shares(served, math.inf, np.zeros(self.options.gains.shape))
            each = float((chances * self.options.costs).sum()) / len(chances)
        needed = self._with_exploration(served * each, each)
        return needed + self.liability.margin(round(needed), 0.0, needed)

    def _with_exploration(self, unexplored: float, each: float) -> float:
        uniform = self.terms.uniform
        if not (self.cost_to_explore and uniform and uniform.budget):
            return unexplored
        explorers = self.terms.audience * uniform.users
        # An explorer costs this much more than the model's choice for them would have.
        extra = self.cost_to_explore - each
        at_full_rate = unexplored + explorers * extra
        if uniform.budget * at_full_rate >= explorers * self.cost_to_explore:
            return at_full_rate
        return each and unexplored / (1 - uniform.budget * extra / self.cost_to_explore)

    def _shares(self, users: float, money: float, at_random: Floats) -> tuple[Floats, Floats]:
        """`expected_shares` for so many users. The offers made `at_random` use up limits too."""
        options = self.options
        if options.within is None:
            return expected_shares(options, price_for(users * self.demand, money, self.top))
        scopes = self.terms.scopes(self.terms.offers)
        draws = Draws(*np.random.default_rng(0).random((4, len(options))))
        sample = options.sample(draws).resized(users)
        rooms = self._rooms() - scopes.use(at_random, options.within, options.costs)
        prices = limit_prices(
            sample.gains,
            sample.costs,
            np.column_stack([np.ones(len(sample), bool), sample.within]),
            scopes.after_budget(),
            np.append(money, rooms),
            sample.weights,
        )
        price = Price(prices[0], prices[0], 1.0)
        tolls = scopes.tolls(prices[1:], options.within, options.costs)
        return expected_shares(options, price, jittered(tolls, price, options, draws))

    def _rooms(self) -> Floats:
        """[limits]: over all the campaign's periods."""
        terms = self.terms
        start = terms.starts.timestamp() if terms.starts else time.time()
        seconds = terms.ends.timestamp() - start if terms.ends else 0.0
        rooms = []
        for limit in terms.limits:
            most = limit.capacity
            periods = math.ceil(seconds / limit.per.total_seconds()) if limit.per else 1
            each = most if limit.budget is None else self.liability.room(most, most, 0.0)
            rooms.append(each * max(1, periods))
        return np.array(rooms, np.float64)

    def _explore_rate(self, budget: int) -> float:
        """Uniform exploration thins out where its share of the budget is too small."""
        uniform = self.terms.uniform
        if not uniform or (money := uniform.budget * budget) < self.options.costs.mean(0).max():
            return 0.0
        at_full_rate = uniform.users * self.terms.audience * self.cost_to_explore
        return uniform.users * (min(1.0, money / at_full_rate) if at_full_rate else 1.0)


def _widened(interval: Interval, reach: float) -> Interval:
    """By an independent error."""
    estimate = interval["estimate"]
    return {
        "estimate": estimate,
        "low": estimate - math.hypot(estimate - interval["low"], reach),
        "high": estimate + math.hypot(interval["high"] - estimate, reach),
    }
