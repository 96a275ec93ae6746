"""What each offer is worth, and would cost, for each user."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from idum.allocation.calibration import calibrations
from idum.allocation.costs import corrected, expected_cost
from idum.allocation.limits import Restrictions
from idum.allocation.money import UNIT
from idum.allocation.offer import Offer
from idum.arrays import Flags, Floats, Integers
from idum.bundle.manifest import Manifest
from idum.scoring.scorer import Scores

RULED_OUT = ("ineligible", "no_uplift", "unsupported", "unprofitable")


@dataclass(frozen=True)
class OfferValues:
    """The gain and the cost of each offer for each user: all that an allocation needs."""

    uplift: Floats
    """[users, offers], like the next two. Shrunk to what the model's held-out rows support."""
    gains: Floats
    """Uplift, or profit where there is a value. 0 for an offer that is not worth making."""
    costs: Integers
    """Expected, in units of money."""
    passed: NDArray[np.int8]
    """[users]: how many of the hurdles in `RULED_OUT` the user's best offer clears."""

    @classmethod
    def of(
        cls,
        manifest: Manifest,
        scores: Scores,
        offers: Mapping[str, Offer],
        value: float | None,
        force: bool = False,
        corrections: Floats | None = None,
    ) -> Self:
        """An arm that showed no effect has no gain. If none did, `force` goes by raw scores.

        With a value, an offer must pay even if its uplift is one standard error lower.
        Otherwise a coupon that just fails to pay would, on a lucky log, go to everyone.
        `corrections` [offers] multiply the expected costs.
        """
        scores = scores.for_arms(manifest, offers)
        predicted = scores.uplift
        arms = calibrations(manifest, offers)
        forced = force and not any(arm.shown for arm in arms)
        uplift = np.empty_like(predicted)
        doubt = np.zeros_like(predicted)
        for index, arm in enumerate(arms):
            uplift[:, index] = arm.shrunk(predicted[:, index])
            if value is not None and not forced:
                doubt[:, index] = arm.error(predicted[:, index])
        believed = predicted if forced else uplift

        costs = corrected(_expected_costs(manifest, offers, scores, uplift), corrections)
        helps = (believed > 0) & (predicted > 0)
        allowed = helps & scores.supported
        gains = believed if value is None else value * believed - costs / UNIT
        pays = allowed if value is None else allowed & (gains > value * doubt)
        hurdles = (helps, allowed, pays)
        passed = np.array([np.asfortranarray(test).any(1) for test in hurdles]).sum(0, np.int8)
        return cls(uplift, np.where(pays, gains, 0.0), costs, passed + np.int8(1))

    def restricted(self, rules: Restrictions, eligible: Flags) -> OfferValues:
        """With no gain for users who are not `eligible`, or from offers below `min_return`."""
        if rules.min_return is None and eligible.all():
            return self
        gains = self.gains * rules.returns_enough(self.gains, self.costs) * eligible[:, None]
        hurdles = np.where(gains.any(1), self.passed, self.passed.clip(0, len(RULED_OUT) - 1))
        return OfferValues(self.uplift, gains, self.costs, hurdles * eligible)

    @property
    def ruled_out(self) -> list[str]:
        """For each user, why no offer is worth making at any price, or "" if one is."""
        return [(*RULED_OUT, "")[hurdles] for hurdles in self.passed.tolist()]

    def __getitem__(self, users: NDArray[np.intp] | slice) -> OfferValues:
        return OfferValues(*(getattr(self, field.name)[users] for field in fields(self)))


def face_costs(offers: Mapping[str, Offer]) -> Integers:
    """[offers]: the most that each can cost, in units of money. 0 for one that has no cap."""
    return np.array([offer.face or 0 for offer in offers.values()], np.int64)


def _expected_costs(
    manifest: Manifest, offers: Mapping[str, Offer], scores: Scores, shrunk: Floats
) -> Integers:
    """Doubt about an uplift lowers its gain, and never the cost of those who would convert."""
    if not any(offer.deferred for offer in offers.values()):
        return np.broadcast_to(face_costs(offers), shrunk.shape)
    outcomes = scores.baseline[:, None] + np.maximum(scores.uplift, shrunk)
    costs = np.empty(shrunk.shape, np.int64)
    for index, (name, offer) in enumerate(offers.items()):
        learnt = scores.learnt_cost(index)
        costs[:, index] = expected_cost(manifest, name, offer, outcomes[:, index], learnt)
    return costs
