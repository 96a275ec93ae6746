"""How far a campaign goes beyond what its model has shown, so as to learn.

Usually not far: the offers that pay teach much of what exploring would. But before a log has shown
who responds, no offer may seem to pay. A timid campaign then makes none, learns nothing, and is in
the same place a week later. So it tries the model's ranking, which is the cheapest way to learn.
"""

import math

from idum.allocation.calibration import calibrations
from idum.allocation.money import UNIT
from idum.bundle.manifest import Manifest
from idum.scoring.scorer import Scores
from idum_service.campaigns.policy.appraisal import known_offers, options_from, usual_cost
from idum_service.campaigns.policy.trial import ENOUGH_OFFERS
from idum_service.campaigns.state import Boldness
from idum_service.campaigns.terms import Terms

DOUBT = 0.3
LEAST_SLOPES = {0.6: 1.0, 1.0: 1.0, 1.4: 1 / 3}
"""Each is tried if the demand so far is under this share of what would be enough to learn from.
A slope above 1 spends on users whom the model itself expects to lose money, so it is a last resort.
"""
LEARNING_OFFERS = 4.0
"""A campaign with more offers than this, for each row's worth of evidence, is less bold."""
UNKNOWN = 0.5
"""With an uncertainty of this share of the average effect, a log may hide who responds."""


def boldness_for(manifest: Manifest, scores: Scores, terms: Terms) -> Boldness:
    """`scores` are of users like those whom the campaign will meet."""
    known = known_offers(manifest, terms)
    arms = calibrations(manifest, known)
    spread = manifest.validation["outcome_spread"]
    rows = sum((spread / arm.level_error) ** 2 for arm in arms if arm.level_error)
    usual = None
    if terms.charged("on_redemption"):
        usual = float(options_from(manifest, scores, terms, Boldness()).costs.mean())
    cost = usual_cost(terms, Boldness(usual_cost=usual)) / UNIT
    offers = min(terms.audience, float(terms.budget) / cost) if cost else terms.audience
    doubt = DOUBT * min(1.0, math.sqrt(LEARNING_OFFERS * rows / max(offers, 1)))
    boldness = Boldness(doubt, 0.0, usual)

    effect = max((arm.level for arm in arms if arm.shown), default=0.0)
    uncertainty = scores.for_arms(manifest, known).uncertainty if effect > 0 else None
    if uncertainty is None or uncertainty.mean(0).max() < UNKNOWN * effect:
        return boldness
    enough = cost * min(offers, ENOUGH_OFFERS)
    for slope, share in LEAST_SLOPES.items():
        options = options_from(manifest, scores, terms, boldness)
        demand = options.demand(options.top_rate()).resized(terms.audience).demand
        if demand.sum() / UNIT >= share * enough:
            break
        boldness = Boldness(doubt, slope, usual)
    return boldness
