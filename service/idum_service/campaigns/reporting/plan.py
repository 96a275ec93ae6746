"""What a campaign would do with each budget, and what the model's held-out rows say it would bring.

The plan follows the campaign's rule, with the held-out rows standing for the audience: a share is
held out, some offers are made to learn, and every offer takes its face value from the budget.
"""

import math
from dataclasses import dataclass
from typing import Self, TypedDict

import numpy as np

from idum.allocation import Rule
from idum.allocation.calibration import ArmCalibration, calibrations
from idum.allocation.money import UNIT, budget_units
from idum.allocation.offer_values import OfferValues, face_costs
from idum.allocation.permission import any_shown, cautions
from idum.allocation.rule import Amount, OfferCosts
from idum.allocation.totals import Recipients, gain_name, held_out_total, profit_of
from idum.arrays import Floats, Integers
from idum.bundle.files import Bundle
from idum.bundle.manifest import Manifest
from idum.errors import IdumError
from idum.metrics.intervals import Interval
from idum_service.campaigns.policy.adoption import SAMPLE_ROWS
from idum_service.campaigns.policy.appraisal import options_from
from idum_service.campaigns.policy.boldness import boldness_for
from idum_service.campaigns.policy.choice import expected_shares
from idum_service.campaigns.policy.eligibility import Options
from idum_service.campaigns.policy.pricing import price_for
from idum_service.campaigns.policy.randomisation import cost_to_explore
from idum_service.campaigns.policy.trial import trial_for
from idum_service.campaigns.reporting.holdout_size import holdout_needed
from idum_service.campaigns.reporting.stand_ins import stand_ins
from idum_service.campaigns.state import Trial
from idum_service.campaigns.terms import Terms

STEPS = 20
PAST_ENOUGH = 1.25
"""The curve goes on this far, to show that more money buys nothing more."""


class Point(TypedDict):
    """A campaign with this budget."""

    budget: float
    offers: int
    explored: int
    """Those of `offers` that are made at random."""
    reserved: float
    """The offers' face value, which is taken from the budget when they are made."""
    paid: float
    """What they are expected to cost in the end. It is less for offers charged on conversion."""
    incremental: Interval
    profit: Interval | None
    holdout_needed: int | None


class Plan(TypedDict):
    """What each budget would buy. `verdict` is the model's."""

    model: str
    verdict: str
    outcome: str
    gain_name: str
    audience: int
    holdout: float
    curve: list[Point]
    peak: Point | None
    """The least budget that makes every offer which pays, if its profit is shown."""
    at_budget: Point | None
    notes: list[str]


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
    face: Integers
    """[offers]: their face values."""
    cost_to_explore: float
    manifest: Manifest
    baseline: Floats
    """[rows]"""

    @classmethod
    def of(cls, bundle: Bundle, terms: Terms) -> Self:
        manifest = bundle.manifest
        offers = terms.offers
        scores = stand_ins(bundle)[:SAMPLE_ROWS]
        options = options_from(manifest, scores, terms, boldness_for(manifest, scores, terms))
        top = options.top_rate()
        learns_only = not terms.uniform and not any_shown(manifest, offers)
        return cls(
            terms,
            calibrations(manifest, offers),
            scores.for_arms(manifest, offers).uplift,
            OfferValues.of(manifest, scores, offers, terms.value).costs,
            options,
            top,
            options.demand(top).resized(1).demand,
            trial_for(manifest, offers, terms) if learns_only else None,
            face_costs(offers),
            cost_to_explore(terms),
            manifest,
            scores.baseline,
        )

    def at(self, budget: int) -> Point:
        """`budget` is in units of money."""
        terms = self.terms
        rows = len(self.predicted)
        explorers = terms.audience * self._explore_rate(budget)
        chosen_for = max(0.0, terms.audience * (1 - terms.holdout) - explorers)
        allowance = self.trial.allowance(budget) if self.trial else budget
        money = max(0.0, allowance - explorers * self.cost_to_explore)
        price = price_for(chosen_for * self.demand, money, self.top)
        chances, selected = expected_shares(self.options, price)

        at_random = explorers / (1 + len(self.face))
        sampled = chosen_for * float((chances - selected).sum()) / rows
        recipients = []
        paid = 0.0
        for index, arm in enumerate(self.arms):
            users = (chosen_for * chances[:, index] + at_random) / rows
            recipients.append(Recipients.of(arm, self.predicted[:, index], users))
            paid += float(users @ self.expected_costs[:, index]) / UNIT
        issued = np.array([some.users.sum() for some in recipients])
        incremental = held_out_total(self.arms, recipients)
        offered = chosen_for * chances.sum(1) + at_random * len(self.face)
        return {
            "budget": budget / UNIT,
            "offers": round(float(issued.sum())),
            "explored": round(at_random * len(self.face) + sampled),
            "reserved": round(float(issued @ self.face) / UNIT, 2),
            "paid": round(paid, 2),
            "incremental": incremental,
            "profit": None if terms.value is None else profit_of(incremental, terms.value, paid),
            "holdout_needed": holdout_needed(
                self.manifest,
                self.baseline,
                np.minimum(offered / (chosen_for + explorers or 1), 1),
                terms.audience,
                incremental["estimate"] / (issued.sum() or 1),
            ),
        }

    def enough(self) -> float:
        """The least budget that turns away no offer worth making."""
        terms = self.terms
        each = float(self.demand.sum())
        unexplored = terms.audience * (1 - terms.holdout) * each
        uniform = terms.uniform
        if not (self.cost_to_explore and uniform and uniform.budget):
            return unexplored
        explorers = terms.audience * uniform.users
        # An explorer costs this much more than the model's choice for them would have.
        extra = self.cost_to_explore - each
        at_full_rate = unexplored + explorers * extra
        if uniform.budget * at_full_rate >= explorers * self.cost_to_explore:
            return at_full_rate
        return each and unexplored / (1 - uniform.budget * extra / self.cost_to_explore)

    def _explore_rate(self, budget: int) -> float:
        """Uniform exploration thins out where its share of the budget is too small."""
        uniform = self.terms.uniform
        if not uniform or (money := uniform.budget * budget) < self.face.max():
            return 0.0
        at_full_rate = uniform.users * self.terms.audience * self.cost_to_explore
        return uniform.users * (min(1.0, money / at_full_rate) if at_full_rate else 1.0)


def plan(
    bundle: Bundle,
    offers: OfferCosts,
    audience: int,
    budget: Amount | None = None,
    value: float | None = None,
    **shares: float,
) -> Plan:
    """`shares` are any of a campaign's `holdout`, `explore` and `explore_budget`.

    The best budget is chosen by the shrunk gains, and only then judged on the held-out rows:
    the highest point of their noisy curve would be a lucky one.
    """
    if audience < 1:
        raise IdumError(f"The audience should be 1 or more; got {audience}.")
    manifest = bundle.manifest
    rule = Rule.of(offers, budget, audience, value)
    given = {"offers": rule.offers_for(manifest), "audience": audience, "value": value}
    terms = Terms.checked(given | shares | {"budget": rule.budget or 0})
    planner = Planner.of(bundle, terms)
    enough = UNIT * math.ceil(planner.enough() / UNIT)
    best = planner.at(enough)
    shown = best["profit"] and best["profit"]["low"] > 0 and best["offers"] > best["explored"]
    most = PAST_ENOUGH * enough or audience * int(planner.face.max())
    return {
        "model": manifest.version,
        "verdict": manifest.validation["verdict"],
        "outcome": manifest.outcome,
        "gain_name": gain_name(manifest),
        "audience": audience,
        "holdout": terms.holdout,
        "curve": [planner.at(round(most * step / STEPS)) for step in range(STEPS + 1)],
        "peak": best if shown else None,
        "at_budget": None if budget is None else planner.at(budget_units(terms.budget)),
        "notes": _notes(manifest, terms, bool(shown)),
    }


def _notes(manifest: Manifest, terms: Terms, has_best: bool) -> list[str]:
    notes = cautions(manifest, terms.offers)
    if not any_shown(manifest, terms.offers):
        notes.append("A campaign would only explore.")
    if terms.value is not None and not has_best:
        notes.append("No budget is called best: held-out rows do not show that these offers pay.")
    if any(offer.deferred for offer in terms.offers.values()):
        notes.append(
            "An offer charged on conversion reserves its face value until its outcome is known. "
            "What is reserved and not paid returns to the budget then."
        )
    return notes
