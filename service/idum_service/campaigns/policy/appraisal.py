"""Turn a model's scores, or the lack of a model, into the options that the steps work on."""

from dataclasses import replace
from itertools import compress

import numpy as np

from idum.allocation import Offer
from idum.allocation.calibration import calibrations
from idum.allocation.costs import corrected
from idum.allocation.limits import Standing
from idum.allocation.money import UNIT
from idum.allocation.offer_values import RULED_OUT, OfferValues, face_costs
from idum.arrays import Flags, Floats, Integers
from idum.bundle.arms import find_arm
from idum.bundle.manifest import Manifest
from idum.scoring.scorer import Scores
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.policy import beliefs, offer_costs
from idum_service.campaigns.policy.eligibility import Options
from idum_service.campaigns.policy.scenarios import Belief, standard_errors
from idum_service.campaigns.state import Boldness
from idum_service.campaigns.terms import Terms

SHARED_ERROR = 0.5
"""Of a user's error for one known offer, the part that is expected of another."""
TRIAL_BOLDNESS = 2.0
"""Above 1: a model that showed no effect may be sure of nothing much, and wrongly so."""
_REASONS = np.array([*RULED_OUT, ""], object)


def known_offers(manifest: Manifest, terms: Terms) -> dict[str, Offer]:
    """Those of the campaign's offers that the model predicts for."""
    return {
        name: offer
        for name, offer in terms.offers.items()
        if name in manifest.arms or find_arm(manifest, name)
    }


def appraise(
    campaign: Campaign, manifest: Manifest | None, scores: Scores | None, standing: Standing
) -> Options:
    """For users who have these `scores` from the campaign's model, if it has one."""
    terms = campaign.terms
    if manifest and scores:
        options = options_from(
            manifest, scores, terms, campaign.state.boldness, campaign.corrections
        )
    else:
        options = blank_options(len(standing.eligible), terms, campaign.corrections)
    return under_conditions(options, standing)


def under_conditions(options: Options, standing: Standing) -> Options:
    options.within = standing.within if standing.within.shape[1] else None
    return options.barring(~standing.eligible, "ineligible")


def blank_options(users: int, terms: Terms, corrections: Floats | None = None) -> Options:
    """With no model, or none that knows any of the offers."""
    costs = corrected(offer_costs.with_no_model(terms.offers), corrections)
    shape = (users, len(costs))
    options = Options(
        uplift=np.full(shape, np.nan),
        gains=np.zeros(shape),
        costs=np.broadcast_to(costs, shape),
        ruled_out=np.full(users, "explore", object),
        baseline=np.full(users, np.nan),
        corrections=corrections,
    )
    if not terms.uniform:
        options.belief = _experiment(options.gains, np.ones(shape), costs, costs.mean())
    return options


def options_from(
    manifest: Manifest,
    scores: Scores,
    terms: Terms,
    boldness: Boldness,
    corrections: Floats | None = None,
) -> Options:
    known = known_offers(manifest, terms)
    if not known:
        blank = blank_options(len(scores.baseline), terms, corrections)
        return replace(blank, baseline=scores.baseline)
    is_known = np.array([name in known for name in terms.offers])
    of_known = None if corrections is None else corrections[is_known]
    values = OfferValues.of(manifest, scores, known, terms.value, corrections=of_known)
    expected = offer_costs.with_new_offers(
        manifest, scores, terms, is_known, values.costs, corrections
    )
    options = Options(
        uplift=_widened(values.uplift, is_known, np.nan),
        gains=_widened(values.gains, is_known, 0.0),
        costs=offer_costs.debits(expected, terms),
        ruled_out=_REASONS[values.passed],
        baseline=scores.baseline,
        corrections=corrections,
    )
    if not terms.uniform:
        options.belief = _belief(manifest, scores, terms, is_known, values, expected, boldness)
    if terms.min_return is None:
        return options
    # An offer whose effect has not been shown has no return to go by, and is only explored.
    shown = np.zeros(len(is_known), bool)
    shown[is_known] = [arm.shown for arm in calibrations(manifest, known)]
    options.ruled_out = _REASONS[values.restricted(terms, np.ones(len(options), bool)).passed]
    return options.only(terms.returns_enough(options.gains, expected) | ~shown)


def _belief(
    manifest: Manifest,
    scores: Scores,
    terms: Terms,
    is_known: Flags,
    values: OfferValues,
    expected_costs: Integers,
    boldness: Boldness,
) -> Belief:
    """`values` are of the offers that the model knows."""
    known = list(compress(terms.offers, is_known))
    arms = calibrations(manifest, known)
    scored = scores.for_arms(manifest, known)
    uplifts = beliefs.known_uplifts(arms, scored, values.uplift, boldness.least_slope)
    learns_only = not any(arm.shown for arm in arms)
    share = TRIAL_BOLDNESS if learns_only else boldness.doubt
    uplifts = uplifts._replace(doubt=share * uplifts.doubt)
    if not is_known.all():
        typical = np.array([beliefs.typical_uplift(arm) for arm in arms])
        uplifts = beliefs.with_new_offers(uplifts, is_known, offer_costs.sizes(terms), typical)
    if learns_only:
        harms = np.zeros(len(is_known), bool)
        harms[is_known] = [arm.harms_on_average for arm in arms]
        doubt = uplifts.doubt.mean(1, keepdims=True) * ~harms
        debits = offer_costs.debits(expected_costs, terms)
        return _experiment(uplifts.mean, doubt, debits, usual_cost(terms, boldness))

    errors = standard_errors(tuple((SHARED_ERROR * is_known).tolist()))
    if terms.value is None:
        return Belief(uplifts.mean, uplifts.doubt, errors)
    profits = terms.value * uplifts.mean - expected_costs / UNIT
    return Belief(profits, terms.value * uplifts.doubt, errors)


def usual_cost(terms: Terms, boldness: Boldness) -> float:
    """What an offer takes from the budget on average, in millionths."""
    usual = boldness.usual_cost
    return float(face_costs(terms.offers).mean()) if usual is None else usual


def _experiment(mean: Floats, doubt: Floats, costs: Integers, usual: float) -> Belief:
    """The belief of a campaign that only explores. It goes by uplift, whatever that is worth.

    Doubt is made to grow with an offer's cost, or the price would let only the cheapest be tried.
    """
    dearness = np.where(costs > 0, costs / (usual or 1), 1.0)
    return Belief(mean, doubt * dearness, standard_errors((0.0,) * mean.shape[1]))


def _widened(known: Floats, is_known: Flags, otherwise: float) -> Floats:
    """From [users, known offers] to [users, offers]."""
    if known.shape[1] == len(is_known):
        return known
    every = np.full((len(known), len(is_known)), otherwise)
    every[:, is_known] = known
    return every
