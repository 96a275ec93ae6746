"""How far an effect grows with the user's baseline: from adding to it, to multiplying its odds.

Every term of the effect is multiplied by s(x), the outcome's variance at the user's baseline to
some power. At 0 an offer adds the same to every baseline, and at 1 it multiplies the odds, or the
spend. Where few users buy, the two rank users very differently, so the log chooses.
"""

import numpy as np
from scipy.special import softmax

from idum.arrays import Floats
from idum_training.models.ensemble.evidence import Evidence
from idum_training.models.ensemble.least_squares import inverse_variances

POWERS = np.linspace(0, 1, 5)
USUAL_POWER, POWER_SPREAD = 0.5, 0.4
PILOT_COLUMNS = 8
LEVEL_SPREAD, SLOPE_SPREAD = 20.0, 3.0
"""The pilot's priors, in standard errors."""


def effect_power(evidence: Evidence, baseline: Floats, strength: Floats) -> float:
    """Its posterior mean, by the marginal likelihood of a small linear model of the effect.

    `baseline` [rows] is each row's expected outcome, and `strength` [arms] the arms' relative one.
    """
    variance = evidence.link.variance(baseline)
    given = evidence.treatment_residual @ strength
    residual = evidence.y - evidence.expected
    leverage = evidence.precision * given**2
    noise = (leverage.sum() + 1e-30) / (inverse_variances(leverage, residual).sum() + 1e-30)
    weight = evidence.precision / noise
    terms = _pilot_terms(evidence, given * variance**USUAL_POWER, residual, weight)
    spreads = np.append(LEVEL_SPREAD, np.full(terms.shape[1] - 1, SLOPE_SPREAD))
    log_odds = -(((POWERS - USUAL_POWER) / POWER_SPREAD) ** 2) / 2
    for index, power in enumerate(POWERS):
        design = terms * (given * variance**power)[:, None]
        gram = (design.T * weight) @ design
        score = (weight * residual) @ design
        prior = (gram.diagonal() + 1e-12) / spreads**2
        precision = gram + np.diag(prior)
        occam = np.log(prior).sum() - np.linalg.slogdet(precision)[1]
        log_odds[index] += (score @ np.linalg.solve(precision, score) + occam) / 2
    return float(softmax(log_odds) @ POWERS)


def _pilot_terms(evidence: Evidence, regressor: Floats, residual: Floats, weight: Floats) -> Floats:
    """[rows, terms]: a constant, and the centred columns that seem to bear most on the effect."""
    information = weight * regressor**2
    share = (information / (information.sum() + 1e-30)).astype(np.float32)
    score = (weight * regressor * residual).astype(np.float32)
    columns = evidence.columns.numpy()
    columns = columns - share @ columns
    tests = (score @ columns) ** 2 / (share @ columns**2 + 1e-12)
    return np.column_stack([np.ones(len(columns)), columns[:, np.argsort(-tests)[:PILOT_COLUMNS]]])
