"""Turn a model's scores, or the lack of a model, into the options that the steps work on."""

from dataclasses import replace
from itertools import compress

import numpy as np

from idum.allocation import Offer
from idum.allocation.calibration import calibrations
from idum.allocation.money import UNIT
from idum.allocation.offer_values import RULED_OUT, OfferValues, face_costs
from idum.arrays import Flags, Floats
from idum.bundle.arms import find_arm
from idum.bundle.manifest import Manifest
from idum.scoring.scorer import Scores
from idum_service.campaigns.policy import beliefs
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


def blank_options(users: int, terms: Terms) -> Options:
    """With no model. Every offer takes its face value from the budget, redeemed or not."""
    face = face_costs(terms.offers)
    shape = (users, len(face))
    options = Options(
        uplift=np.full(shape, np.nan),
        gains=np.zeros(shape),
        costs=np.broadcast_to(face, shape),
        ruled_out=np.full(users, "explore", object),
        baseline=np.full(users, np.nan),
    )
    if not terms.uniform:
        options.belief = _experiment(options.gains, np.ones(shape), face / UNIT)
    return options


def options_from(manifest: Manifest, scores: Scores, terms: Terms, boldness: Boldness) -> Options:
    known = known_offers(manifest, terms)
    if not known:
        return replace(blank_options(len(scores.baseline), terms), baseline=scores.baseline)
    values = OfferValues.of(manifest, scores, known, terms.value)
    is_known = np.array([name in known for name in terms.offers])
    face = face_costs(terms.offers)
    options = Options(
        uplift=_widened(values.uplift, is_known, np.nan),
        gains=_widened(values.gains, is_known, 0.0),
        costs=np.broadcast_to(face, (len(values.gains), len(face))),
        ruled_out=_REASONS[values.passed],
        baseline=scores.baseline,
    )
    if not terms.uniform:
        options.belief = _belief(manifest, scores, terms, is_known, values, boldness)
    return options


def _belief(
    manifest: Manifest,
    scores: Scores,
    terms: Terms,
    is_known: Flags,
    values: OfferValues,
    boldness: Boldness,
) -> Belief:
    """`values` are of the offers that the model knows."""
    known = list(compress(terms.offers, is_known))
    arms = calibrations(manifest, known)
    face = face_costs(terms.offers) / UNIT
    scored = scores.for_arms(manifest, known)
    uplifts = beliefs.known_uplifts(arms, scored, values.uplift, boldness.least_slope)
    learns_only = not any(arm.shown for arm in arms)
    share = TRIAL_BOLDNESS if learns_only else boldness.doubt
    uplifts = uplifts._replace(doubt=share * uplifts.doubt)
    if len(known) < len(face):
        typical = np.array([beliefs.typical_uplift(arm) for arm in arms])
        uplifts = beliefs.with_new_offers(uplifts, is_known, face * UNIT, typical)
    if learns_only:
        harms = np.zeros(len(face), bool)
        harms[is_known] = [arm.harms_on_average for arm in arms]
        return _experiment(uplifts.mean, uplifts.doubt.mean(1, keepdims=True) * ~harms, face)

    errors = standard_errors(tuple((SHARED_ERROR * is_known).tolist()))
    if terms.value is None:
        return Belief(uplifts.mean, uplifts.doubt, errors)
    deferred = [offer.deferred for offer in terms.offers.values()]
    costs = face * np.where(deferred, (scores.baseline[:, None] + uplifts.mean).clip(0, 1), 1.0)
    costs[:, is_known] = values.costs / UNIT
    return Belief(terms.value * uplifts.mean - costs, terms.value * uplifts.doubt, errors)


def _experiment(mean: Floats, doubt: Floats, face: Floats) -> Belief:
    """The belief of a campaign that only explores. It goes by uplift, whatever that is worth.

    Doubt is made to grow with an offer's cost, or the price would let only the cheapest be tried.
    """
    dearness = np.where(face > 0, face / (face.mean() or 1), 1.0)
    return Belief(mean, doubt * dearness, standard_errors((0.0,) * len(face)))


def _widened(known: Floats, is_known: Flags, otherwise: float) -> Floats:
    """From [users, known offers] to [users, offers]."""
    if known.shape[1] == len(is_known):
        return known
    every = np.full((len(known), len(is_known)), otherwise)
    every[:, is_known] = known
    return every
