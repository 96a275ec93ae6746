"""What a campaign may spend to learn, when its model has shown no effect of its offers.

A world is drawn from what is believed, and money is spent if the offers work in it. On average
that spends the probability that they work, so this is the share that is allowed. It is large after
a near miss, and dwindles as the evidence of no effect grows.
"""

import math
from collections.abc import Mapping
from statistics import NormalDist, fmean

from idum.allocation import Offer
from idum.allocation.calibration import calibrations
from idum.allocation.groups import average_of, standard_error
from idum.allocation.money import UNIT
from idum.bundle.manifest import Manifest
from idum_service.campaigns.state import Trial
from idum_service.campaigns.terms import Terms

PRIOR_ODDS = 0.5
"""That the offers work, before the log is seen."""
LIKELY_EFFECT = 0.1
"""The size of an effect that is real, in standard deviations of the outcome, with no `value`."""
ENOUGH_OFFERS = 3_000
"""Of each kind. They find an effect of a twentieth of a standard deviation four times in five."""
ENOUGH_EVIDENCE = 3.0
"""Or so many times the evidence that there is, if that is more."""
SHARED_CONTROL = 0.5
"""The correlation of two arms' estimates."""


def trial_for(manifest: Manifest, known: Mapping[str, Offer], terms: Terms, cost: float) -> Trial:
    """Offers that the model has never seen get their whole share of the budget.

    `cost` is what an offer takes from it on average, in millionths.
    """
    spread = manifest.validation["outcome_spread"]
    figures = manifest.validation["arms"]
    fitted = [name for name in known if name in figures] or figures
    measured = [average for name in fitted if (average := average_of(figures[name])[1])]
    errors = [max(standard_error(average), 1e-12) for average in measured]
    likely = max(LIKELY_EFFECT * spread, cost / UNIT / terms.value if terms.value else 0, 1e-12)

    probability = PRIOR_ODDS / (1 + PRIOR_ODDS)
    offers = ENOUGH_OFFERS
    if measured:
        weights = [error**-2 for error in errors]
        estimate = fmean([average["estimate"] for average in measured], weights)
        shared = SHARED_CONTROL * fmean(errors, weights) ** 2
        error = math.sqrt(shared + (1 - SHARED_CONTROL) / sum(weights))
        probability = chance_of_effect(estimate, error, likely)
        offers = max(offers, round(ENOUGH_EVIDENCE * spread**2 * fmean(weights)))
    tried = sum(not arm.harms_on_average for arm in calibrations(manifest, known))
    new = len(terms.offers) - len(known)
    share = (probability * tried + new) / len(terms.offers)
    return Trial(share, round(offers * len(terms.offers) * cost))


def chance_of_effect(estimate: float, error: float, likely: float) -> float:
    """The posterior probability of an effect above 0.

    The prior has a spike at 0, and a half-normal slab whose scale is `likely`.
    """
    trust = likely**2 / (likely**2 + error**2)
    z = math.sqrt(trust) * min(estimate / error, 30.0)
    upper_half = NormalDist().cdf(z)
    odds = PRIOR_ODDS * 2 * upper_half * error / math.hypot(likely, error)
    odds *= math.exp(z**2 / 2) if upper_half else 0.0
    return odds / (1 + odds)
