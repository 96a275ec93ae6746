"""What a campaign would do with each budget, and which budget is best."""

import math
from collections.abc import Mapping
from typing import Any, TypedDict

from idum.allocation import Rule
from idum.allocation.money import UNIT, budget_units
from idum.allocation.permission import any_shown, cautions
from idum.allocation.totals import gain_name
from idum.bundle.files import Bundle
from idum.bundle.manifest import Manifest
from idum.errors import IdumError
from idum.tables import Table
from idum_service.campaigns.reporting.planner import Planner, Point
from idum_service.campaigns.reporting.stand_ins import audience_like
from idum_service.campaigns.terms import Terms

STEPS = 20
PAST_ENOUGH = 1.25
"""The curve goes on this far, to show that more money buys nothing more."""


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


def plan(bundle: Bundle, given: Mapping[str, Any], users: Table | None = None) -> Plan:
    """For a campaign's terms, of which the budget may be left out. Conditions need `users`.

    The best budget is chosen by the shrunk gains, and only then judged on the held-out rows:
    the highest point of their noisy curve would be a lucky one.
    """
    offers, audience, budget = (given.get(term) for term in ("offers", "audience", "budget"))
    if not offers or (audience is None and users is None):
        raise IdumError("Give the offers (--offer) and the audience (--audience, or --users).")
    if isinstance(audience, int) and audience < 1:
        raise IdumError(f"The audience should be 1 or more; got {audience}.")
    manifest = bundle.manifest
    terms = Terms.checked({**given, "audience": audience or 1, "budget": budget or 0})
    offers = Rule(offers=terms.offers, top_k=1).offers_for(manifest)
    terms = terms.model_copy(update={"offers": offers})
    scores, standing, rows = audience_like(bundle, terms, users)
    terms = terms.model_copy(update={"audience": audience or rows})
    planner = Planner.of(manifest, terms, scores, standing)
    enough = UNIT * math.ceil(planner.enough() / UNIT)
    best = planner.at(enough)
    shown = best["profit"] and best["profit"]["low"] > 0 and best["offers"] > best["explored"]
    most = PAST_ENOUGH * enough or terms.audience * int(planner.options.costs.max())
    return {
        "model": manifest.version,
        "verdict": manifest.validation["verdict"],
        "outcome": manifest.outcome,
        "gain_name": gain_name(manifest),
        "audience": terms.audience,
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
    if terms.charged("on_conversion"):
        notes.append(
            "An offer charged on conversion reserves its face value until its outcome is known. "
            "What is reserved and not paid returns to the budget then."
        )
    if terms.charged("on_redemption"):
        notes.append(
            "A coupon charged on redemption is issued by its expected cost, and a margin is kept. "
            "If users come over time, the redemptions let the campaign spend most of that too."
        )
    if terms.cooldown:
        notes.append("The plan does not know who is in their cooldown. Leave them out of it.")
    if not terms.ends and any(limit.per for limit in terms.limits):
        notes.append("With no `ends`, the plan has one period of each limit with `per`.")
    return notes
