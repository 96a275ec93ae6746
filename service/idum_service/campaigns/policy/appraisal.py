"""Turn a model's scores, or the lack of a model, into the options that the steps work on."""

import math
from collections.abc import Mapping
from dataclasses import replace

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
from idum_service.campaigns.policy.scenarios import Belief
from idum_service.campaigns.terms import Terms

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
        options.belief = beliefs.blank_belief(users, face.astype(float), np.ones(len(face), bool))
    return options


def options_from(manifest: Manifest, scores: Scores, terms: Terms, boldness: float) -> Options:
    """`boldness` is the share of its doubt that the campaign acts on."""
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
        options.belief = _belief(manifest, scores, terms, known, values, boldness)
    return options


def _belief(
    manifest: Manifest,
    scores: Scores,
    terms: Terms,
    known: Mapping[str, Offer],
    values: OfferValues,
    boldness: float,
) -> Belief:
    is_known = np.array([name in known for name in terms.offers])
    face = face_costs(terms.offers).astype(float)
    arms = calibrations(manifest, known)
    if not any(arm.shown for arm in arms):
        worth_trying = np.ones(len(face), bool)
        worth_trying[is_known] = [not arm.harms_on_average for arm in arms]
        return beliefs.blank_belief(len(scores.baseline), face, worth_trying)

    uplifts = beliefs.known_uplifts(manifest, scores, known, values.uplift)
    uplifts = uplifts._replace(doubt=boldness * uplifts.doubt)
    costs = values.costs / UNIT
    if not is_known.all():
        typical = np.array([math.sqrt(a.groups.weight @ a.groups.predicted**2) for a in arms])
        uplifts = beliefs.with_new_offers(uplifts, is_known, face, typical)
        deferred = [offer.deferred for offer in terms.offers.values()]
        converts = (scores.baseline[:, None] + uplifts.mean).clip(0, 1)
        costs = face / UNIT * np.where(deferred, converts, 1.0)
        costs[:, is_known] = values.costs / UNIT
    errors = beliefs.errors_of(is_known)
    if terms.value is None:
        return Belief(uplifts.mean, uplifts.doubt, errors)
    return Belief(terms.value * uplifts.mean - costs, terms.value * uplifts.doubt, errors)


def _widened(known: Floats, is_known: Flags, otherwise: float) -> Floats:
    """From [users, known offers] to [users, offers]."""
    if known.shape[1] == len(is_known):
        return known
    every = np.full((len(known), len(is_known)), otherwise)
    every[:, is_known] = known
    return every
