"""What is believed of each offer's uplift: a mean and a standard deviation for each user.

- An offer that has shown its effect has the model's shrunk uplift. Its doubt is the model's own,
  or that of the line by which held-out rows shrank it, whichever is more.
- A prediction that no rows bear out, for the offer or for users like this one, is half believed.
- An offer that the model has never seen borrows from those that it knows, by its cost.
- With nothing shown to go on, every offer is as likely as not to be worth its cost, to anyone.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from idum.allocation import Offer
from idum.allocation.calibration import calibrations
from idum.allocation.money import UNIT
from idum.allocation.offer_values import face_costs
from idum.arrays import Flags, Floats
from idum.bundle.manifest import Manifest
from idum.scoring.scorer import Scores
from idum_service.campaigns.policy.scenarios import Belief, standard_errors
from idum_service.campaigns.terms import Terms

BOLDNESS = 0.55
"""The share of its doubt that a campaign acts on. Other users teach much of what one would."""
LEARNING_OFFERS = 4.0
"""A campaign with more offers than this, for each row's worth of evidence, is less bold."""
SHARED_ERROR = 0.5
"""Of a user's error for one known offer, the part that is expected of another."""
BORROWED_DOUBT = 0.5
"""How far a new offer may be from what it borrows, as a share of that."""


class Uplifts(NamedTuple):
    """Each is [users, offers]."""

    mean: Floats
    doubt: Floats


def boldness(manifest: Manifest, known: Mapping[str, Offer], terms: Terms) -> float:
    """Less for a campaign that is large beside the model's log: a part of it teaches enough."""
    errors = [arm.level_error for arm in calibrations(manifest, known) if arm.level_error]
    rows = sum((manifest.validation["outcome_spread"] / error) ** 2 for error in errors)
    cost = float(face_costs(terms.offers).mean()) / UNIT
    offers = min(terms.audience, float(terms.budget) / cost) if cost else terms.audience
    return BOLDNESS * min(1.0, math.sqrt(LEARNING_OFFERS * rows / max(offers, 1)))


def known_uplifts(
    manifest: Manifest, scores: Scores, known: Mapping[str, Offer], shrunk: Floats
) -> Uplifts:
    """For the offers that the model knows. `shrunk` is their uplift as held-out rows support it."""
    arms = calibrations(manifest, known)
    scores = scores.for_arms(manifest, known)
    shown, harms, centre, level_error, slope_error = np.array(
        [(a.shown, a.harms_on_average, a.centre, a.level_error, a.slope_error) for a in arms]
    ).T
    predicted = scores.uplift
    borne_out = scores.supported & (shown + harms > 0)
    halved = np.where(borne_out, 0.0, np.where(shown + harms, shrunk, predicted) / 2)
    doubt = np.hypot(level_error, slope_error * (predicted - centre))
    if scores.uncertainty is not None:
        doubt = np.maximum(doubt, scores.uncertainty)
    return Uplifts(np.where(borne_out, shrunk, halved), np.hypot(doubt, halved))


def with_new_offers(known: Uplifts, is_known: Flags, costs: Floats, typical: Floats) -> Uplifts:
    """For all the offers, cheapest first. `typical` is the size of each known one's uplift.

    A new offer lies on the line between the known offers that cost less and more, control being
    the cheapest. Beyond the dearest, uplift grows as the square root of the cost.
    """
    knots = np.maximum(costs[is_known], 1)
    wanted = np.maximum(costs, 1)
    between = [np.interp(wanted, [0, *knots], row) for row in np.eye(1 + len(knots))[1:]]
    weights = np.array(between) * np.sqrt(np.maximum(wanted / knots[-1], 1))
    weights[:, is_known] = np.eye(len(knots))
    mean = known.mean @ weights
    borrowed = BORROWED_DOUBT * np.hypot(mean, typical @ weights)
    return Uplifts(mean, np.hypot(known.doubt @ weights, borrowed * ~is_known))


def errors_of(is_known: Flags) -> Floats:
    """[scenarios, offers]. A new offer's error is its own."""
    return standard_errors(tuple((SHARED_ERROR * is_known).tolist()))


def blank_belief(users: int, costs: Floats, worth_trying: Flags) -> Belief:
    """Every user has the same chance, and it is the same for each offer that is worth trying."""
    doubt = np.broadcast_to(np.maximum(costs, 1) / UNIT * worth_trying, (users, len(costs)))
    return Belief(np.zeros(doubt.shape), doubt, errors_of(np.zeros(len(costs), bool)))
