"""What offers would really have cost a log's users, from the discounts that the log records."""

from collections.abc import Mapping

import numpy as np

from idum.allocation import Offer
from idum.allocation.money import UNIT
from idum.arrays import Floats, Integers
from idum.bundle.manifest import Manifest
from idum_training.audit.design import Design
from idum_training.costs.evidence import known_weights
from idum_training.evaluation.offer_evidence import OfferEvidence


def real_spend(
    design: Design, manifest: Manifest, offers: Mapping[str, Offer], given: Integers, priced: Floats
) -> Floats | None:
    """[rows]: a doubly robust estimate of what each row's offer costs. None without real costs.

    `given` is 0 for no offer and 1 for the first of `offers`, and `priced` is its predicted cost.
    A row that really got that offer corrects the prediction, weighted by one over its chance. An
    offer that is charged on issue, or of which the log shows no discount, keeps its price.
    """
    log = design.log
    if log.cost is None:
        return None
    weight = known_weights(log) / design.dr_scores.chance
    cost = np.nan_to_num(log.cost)
    got = log.arm[:, None] == np.arange(1, len(log.arms.labels))
    weights = weight[:, None] * got * ((weight * cost) @ got > 0)
    evidence = OfferEvidence.of(manifest, list(offers), log.arms.names, design.dr_scores)
    weights = (weights @ evidence.mixture) * [offer.deferred for offer in offers.values()]
    if not weights.any():
        return None
    caps = np.array([np.inf if o.face is None else o.face / UNIT for o in offers.values()])
    correction = weights[np.arange(len(given)), given - 1] * (
        cost.clip(0, caps[given - 1]) - priced
    )
    return priced + (given > 0) * correction
