"""What a campaign expects each offer to cost, and what making it takes from the budget."""

import math
from collections.abc import Mapping
from itertools import compress

import numpy as np

from idum.allocation import Offer
from idum.allocation.costs import corrected, expected_cost
from idum.allocation.money import UNIT
from idum.allocation.offer_values import face_costs
from idum.arrays import Flags, Floats, Integers
from idum.bundle.arms import cost_error, find_arm
from idum.bundle.manifest import Manifest
from idum.errors import IdumError, quoted
from idum.scoring.scorer import Scores
from idum_service.campaigns.liability import Coupons
from idum_service.campaigns.terms import Terms

SELECTION = 1.5
"""The users whom a budget picks are few, so their cost is so much less sure than the model says."""
DRIFT = 0.03
"""The relative error of a learnt cost that comes of this week's not being like the log's."""
GUESS_ERROR = 0.15
"""That of a cost which is worked out from the outcome."""
BLIND_SHARE, BLIND_ERROR = 0.25, 0.3
"""With no model, a coupon is expected to cost this share of its face value, with this error."""


def with_no_model(offers: Mapping[str, Offer]) -> Integers:
    """[offers]: for offers that no model can price."""
    if uncapped := [name for name, offer in offers.items() if offer.face is None]:
        raise IdumError(
            f"No model can tell what {quoted(uncapped[0])} would cost. Give it a max_discount, in "
            "a file of --terms; or train with --cost, the column of the discounts that were paid."
        )
    shares = [BLIND_SHARE if o.charged == "on_redemption" else 1 for o in offers.values()]
    return np.ceil(face_costs(offers) * shares).astype(np.int64)


def with_new_offers(
    manifest: Manifest,
    scores: Scores,
    terms: Terms,
    is_known: Flags,
    known_costs: Integers,
    corrections: Floats | None,
) -> Integers:
    """[users, offers]: expected costs, from those of the offers that the model knows.

    A new offer is taken up as often as the best known one. If one of its kind has a learnt cost,
    it costs that in proportion to its size.
    """
    if known_costs.shape[1] == len(terms.offers):
        return known_costs
    known = list(compress(terms.offers, is_known))
    scored = scores.for_arms(manifest, known)
    outcome = scores.baseline + scored.uplift.max(1, initial=0)
    costs = np.zeros((len(outcome), len(is_known)), np.int64)
    for index, (name, offer) in enumerate(terms.offers.items()):
        if is_known[index]:
            continue
        borrowed = None
        for arm, sibling in enumerate(terms.offers[each] for each in known):
            learnt = scored.learnt_cost(arm)
            if learnt is not None and bool(sibling.percent) == bool(offer.percent):
                borrowed = learnt * _size(offer) / (_size(sibling) or 1)
        if borrowed is None and manifest.outcome_kind == "amount" and not offer.percent:
            costs[:, index] = offer.face or 0
        else:
            costs[:, index] = expected_cost(manifest, name, offer, outcome, borrowed)
    costs = corrected(costs, corrections)
    costs[:, is_known] = known_costs
    return costs


def debits(expected: Integers, terms: Terms) -> Integers:
    """[users, offers]. An offer charged on conversion holds its face value until it is settled."""
    if not (held := terms.charged("on_conversion")):
        return expected
    return np.where([name in held for name in terms.offers], face_costs(terms.offers), expected)


def sizes(terms: Terms) -> Floats:
    """[offers], rising: how large each is beside the others. Amounts and percentages are alike."""
    offers = terms.offers.values()
    if len({offer.percent is None for offer in offers}) > 1:
        return UNIT + np.arange(len(offers), dtype=np.float64)
    return UNIT * np.array([_size(offer) for offer in offers])


def coupon_priors(manifest: Manifest | None, terms: Terms) -> dict[str, Coupons]:
    """For each offer that is charged on redemption."""
    priors = {}
    for name in terms.charged("on_redemption"):
        error = GUESS_ERROR if manifest else BLIND_ERROR
        if manifest and find_arm(manifest, name) and (stated := cost_error(manifest, name)):
            error = math.hypot(SELECTION * stated, DRIFT)
        priors[name] = Coupons(error, terms.offers[name].face)
    return priors


def _size(offer: Offer) -> float:
    return float(offer.percent) if offer.percent else (offer.face or 0) / UNIT
