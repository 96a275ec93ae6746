"""Terms of the outcome under control that keep confounding off the effect. None is served."""

import numpy as np
from torch import Tensor

from idum.arrays import Floats
from idum_training.models.ensemble.evidence import Evidence

FADED_COLUMNS = 30


def adjusters_for(
    evidence: Evidence, predicted: Floats, hidden: Floats, importance: Tensor
) -> Floats:
    """[rows, adjusters]. `predicted` [rows] is the baseline, whose columns have that `importance`.

    `hidden` [rows] is what the nuisance trees add to it, by reading confounders that it does not.
    """
    propensity = evidence.propensity
    treated = (1 - propensity[:, 0]).clip(1e-3, 1 - 1e-3)
    log_odds = np.log(treated / (1 - treated))
    terms = _standardised(np.column_stack([hidden, log_odds, propensity[:, 1:]]))
    faded = 1 - evidence.relevance
    if faded.max() < 0.1:
        return terms
    # A log whose effect has moved still teaches the baseline, as far as that has not moved too.
    leading = evidence.columns[:, importance.argsort(descending=True)[:FADED_COLUMNS]].numpy()
    own = _standardised(np.column_stack([predicted, log_odds, leading]))
    return np.column_stack([terms, faded, faded[:, None] * own])


def _standardised(terms: Floats) -> Floats:
    """Without those that never vary."""
    terms = terms - terms.mean(0)
    spread = terms.std(0)
    return terms[:, spread > 1e-6] / spread[spread > 1e-6]
