"""What a log says of the offers in a rule, which need not be the very arms that it tried."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from idum.arrays import Flags, Floats
from idum.bundle.arms import amount_of, find_arm
from idum.bundle.manifest import Manifest
from idum.errors import IdumError, listed, quoted
from idum.metrics.doubly_robust import DoublyRobustScores
from idum.scoring.scorer import Scores
from idum.scoring.size_curve import SizeCurve


@dataclass(frozen=True)
class OfferEvidence:
    """A size between two that the log tried is judged as a draw between those two."""

    offers: Sequence[str]
    effects: Floats
    """[rows, offers]: doubly robust scores."""
    possible: Flags
    """[rows, offers]: the row is evidence of the offer."""
    mixture: Floats
    """[log's arms, offers]: the share of each arm in the offer."""

    @classmethod
    def of(
        cls,
        manifest: Manifest,
        offers: Sequence[str],
        arms: Sequence[str],
        evidence: DoublyRobustScores,
    ) -> Self:
        """`offers` have the model's names, and `arms` are those of the log's `evidence`."""
        tried = [find_arm(manifest, arm) for arm in arms]
        if set(offers) <= set(tried):
            columns = [tried.index(offer) for offer in offers]
            mixture = np.eye(len(arms))[:, columns]
            return cls(offers, evidence.effects[:, columns], evidence.possible[:, columns], mixture)
        amounts = np.array([amount_of(manifest, arm) for arm in arms])
        wanted = [amount_of(manifest, offer) for offer in offers]
        for offer, amount in zip(offers, wanted, strict=True):
            if offer not in tried and not amounts.min() <= amount <= amounts.max():
                raise IdumError(
                    f"This log cannot judge the offer {quoted(offer)}: it tried only "
                    f"{listed(arms, 16)}."
                )
        rising = amounts.argsort()
        curve = SizeCurve.of(amounts[rising].tolist(), wanted)
        effects = curve.between(evidence.effects[:, rising])
        mixture = curve.between(np.eye(len(arms))[:, rising])
        return cls(offers, effects, curve.on_both_sides(evidence.possible[:, rising]), mixture)

    def restricted(self, manifest: Manifest, scores: Scores) -> Scores:
        """The graph's scores, such that no row is given an offer of which it is no evidence."""
        if manifest.amounts is None:
            columns = [manifest.arms.index(offer) for offer in self.offers]
        else:
            columns = SizeCurve.for_arms(manifest, self.offers).below.tolist()
        supported = scores.supported.copy()
        for column, possible in zip(columns, self.possible.T, strict=True):
            supported[:, column] &= possible
        return replace(scores, supported=supported)
