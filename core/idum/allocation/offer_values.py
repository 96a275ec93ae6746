"""What each offer is worth, and would cost, for each user."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from idum.allocation.calibration import calibrations
from idum.allocation.money import UNIT, cost_units
from idum.allocation.rule import Offer
from idum.arrays import Floats, Integers
from idum.bundle.manifest import Manifest
from idum.errors import IdumError, quoted
from idum.scoring.scorer import Scores

RULED_OUT = ("no_uplift", "unsupported", "unprofitable")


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
    ) -> Self:
        """An arm that showed no effect has no gain. If none did, `force` goes by raw scores.

        With a value, an offer must pay even if its uplift is one standard error lower.
        Otherwise a coupon that just fails to pay would, on a lucky log, go to everyone.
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

        costs = _expected_costs(manifest, offers, scores.baseline, predicted, uplift)
        helps = (believed > 0) & (predicted > 0)
        allowed = helps & scores.supported
        gains = believed if value is None else value * believed - costs / UNIT
        pays = allowed if value is None else allowed & (gains > value * doubt)
        hurdles = (helps, allowed, pays)
        passed = np.array([np.asfortranarray(test).any(1) for test in hurdles]).sum(0, np.int8)
        return cls(uplift, np.where(pays, gains, 0.0), costs, passed)

    @property
    def ruled_out(self) -> list[str]:
        """For each user, why no offer is worth making at any price, or "" if one is."""
        return [(*RULED_OUT, "")[hurdles] for hurdles in self.passed.tolist()]

    def __getitem__(self, users: NDArray[np.intp] | slice) -> OfferValues:
        return OfferValues(*(getattr(self, field.name)[users] for field in fields(self)))


def face_costs(offers: Mapping[str, Offer]) -> Integers:
    """[offers]: what each costs when it is used, in units of money."""
    return np.array([cost_units(offer.cost) for offer in offers.values()], np.int64)


def _expected_costs(
    manifest: Manifest,
    offers: Mapping[str, Offer],
    baseline: Floats,
    predicted: Floats,
    shrunk: Floats,
) -> Integers:
    """Doubt about an uplift lowers its gain, and never the cost of those who would convert."""
    face = face_costs(offers)
    deferred = [offer.deferred for offer in offers.values()]
    if not any(deferred):
        return np.broadcast_to(face, predicted.shape)
    if manifest.outcome_kind != "binary":
        raise IdumError(
            "An offer charged on conversion needs a model of a yes/no outcome; "
            f"{quoted(manifest.outcome)} is an amount."
        )
    if manifest.lower_is_better:
        raise IdumError(
            "An offer charged on conversion needs a model of conversions; "
            f"{quoted(manifest.outcome)} is an outcome to avoid. Charge the offer on issue."
        )
    converts = (baseline[:, None] + np.maximum(predicted, shrunk)).clip(0, 1)
    return np.where(deferred, np.ceil(face * converts).astype(np.int64), face)
