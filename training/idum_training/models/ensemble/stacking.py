"""Weigh the teachers by their held-out R-loss."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls
from scipy.special import softmax

from idum.arrays import Floats
from idum_training.nuisance.r_loss import fit_constant_effects

TEMPERING = 0.15
"""A teacher's share grows with its held-out likelihood, to this power: close ones are averaged."""
SHARE_SPREAD, SCALE_SPREAD = 0.15, 0.3
"""How far one weight, and all together, are expected to lie from those shares."""
MOST_WIDENING = 1.4


@dataclass(frozen=True)
class Stack:
    """Call it with each teacher's effects [rows, teachers] to get the blend [rows]."""

    level: float
    weights: Floats

    def __call__(self, effects: Floats, widening: float = 1.0) -> Floats:
        """`effects` are centred. `widening` stretches the differences between users."""
        return self.level + widening * effects @ self.weights


def widening_of_mean(blends: Floats, shares: Floats, weight: Floats) -> float:
    """By how much the members' mean understates the differences between users.

    Each member is shrunk for its own noise, some of which cancels in the mean. If each is
    calibrated, its covariance with the true effect is its own variance. So the truth's slope on
    the mean is known without any outcome. `blends` [members, rows] are centred under `weight`.
    """
    variance = (shares @ blends) ** 2 @ weight
    return float(np.clip(shares @ (blends**2 @ weight) / (variance + 1e-30), 1, MOST_WIDENING))


def stack(
    effects: Floats,
    residual: Floats,
    excess: Floats,
    regressor: Floats,
    weight: Floats,
    odds: Floats,
) -> Stack:
    """Non-negative least squares of `residual` [rows] on `regressor` times each teacher's effect.

    `effects` [rows, teachers] are held out and centred. A normal prior draws the weights towards
    shares that grow with the prior `odds` [teachers] and with each teacher's own likelihood. The
    outliers' `excess` [rows] counts only towards the level.
    """
    levels, errors = fit_constant_effects(
        np.column_stack([effects * regressor[:, None], residual, excess]),
        regressor[:, None],
        weight,
    )
    predicted = errors[:, :-2]
    target = errors[:, -2]
    misses = target - predicted.mean(1)
    leverage = weight * regressor**2
    noise = np.sqrt(misses**2 @ leverage / (leverage.sum() + 1e-30)) + 1e-12
    losses = (((target[:, None] - predicted) / noise) ** 2).sum(0) / 2
    shares = softmax(np.log(odds) - TEMPERING * losses)
    prior = SHARE_SPREAD**2 * np.eye(len(shares)) + SCALE_SPREAD**2 * np.outer(shares, shares)
    pull = noise * np.linalg.cholesky(np.linalg.inv(prior)).T
    weights = nnls(np.vstack([predicted, pull]), np.append(target, pull @ shares))[0]
    return Stack(float(levels[0, -2:].sum() - levels[0, :-2] @ weights), weights)
