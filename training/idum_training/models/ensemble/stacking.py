"""Weigh the default model's sources of uplift, and calibrate their blend, by held-out R-loss."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import nnls
from scipy.special import softmax
from torch import Tensor, nn

from idum.arrays import Floats, Indices
from idum_training.data.rows import each_fold, importance_sample
from idum_training.models.context import FitContext
from idum_training.models.ensemble.teachers import Teacher, network_teacher
from idum_training.models.fit import out_of_fold
from idum_training.nuisance.r_loss import fit_constant_effects, predicted_residual, r_errors

TEMPERING = 0.25
"""A source's share grows with its held-out likelihood, to this power: close ones are averaged."""
SHARE_SPREAD, SCALE_SPREAD = 0.1, 0.4
"""How far one weight, and all together, are expected to lie from those shares."""
NEGLIGIBLE = 0.02
"""A smaller weight becomes 0."""
CENTRING_ROWS = 4_000


def outcome_residual_with(network: nn.Module, context: FitContext) -> Floats:
    """[rows]: y - m(x), where m is the best mix of the nuisance trees and this network."""
    nuisance = context.nuisance
    expected = out_of_fold(network, context.data).double().cpu().numpy()
    gap = nuisance.outcome_residual - context.log.y + (expected * nuisance.propensity).sum(1)
    network_share = np.clip(gap @ nuisance.outcome_residual / (gap @ gap + 1e-30), 0, 1)
    return nuisance.outcome_residual - gap * network_share


def source_weights(
    sources: Mapping[str, Teacher], outcome_residual: Floats, context: FitContext
) -> dict[str, float]:
    """Each source's weight, by non-negative least squares on the held-out R-loss.

    A normal prior draws the weights towards shares that grow with each source's own likelihood.
    Constant effects are taken out first, since `calibration_shift` sets those.
    """
    treatment_residual = context.nuisance.treatment_residual
    correction = context.nuisance.correction
    rows, inclusion = importance_sample(
        outcome_residual * np.abs(treatment_residual).sum(1) * correction, context.seed
    )
    predicted = [
        predicted_residual(treatment_residual[rows], _centred_uplift(source, context, rows))
        for source in sources.values()
    ]
    _, columns = fit_constant_effects(
        np.column_stack([*predicted, outcome_residual[rows]]),
        treatment_residual[rows][:, 1:],
        correction[rows] / inclusion,
    )
    effects = columns[:, :-1]
    target = columns[:, -1]
    noise = np.linalg.norm(target - effects.mean(1)) / len(outcome_residual) ** 0.5 + 1e-12
    shares = softmax(-TEMPERING * (((target[:, None] - effects) / noise) ** 2).sum(0) / 2)
    prior = SHARE_SPREAD**2 * np.eye(len(shares)) + SCALE_SPREAD**2 * np.outer(shares, shares)
    pull = noise * np.linalg.cholesky(np.linalg.inv(prior)).T
    weights = nnls(np.vstack([effects, pull]), np.append(target, pull @ shares))[0]
    return dict(zip(sources, np.where(weights < NEGLIGIBLE, 0, weights).tolist(), strict=True))


def calibration_shift(blend: nn.Module, outcome_residual: Floats, context: FitContext) -> Tensor:
    """[members, 1, 1 + arms]: what to add so that mean uplift is what the held-out rows show."""
    nuisance = context.nuisance
    means = _mean_uplift(network_teacher(blend, context), context)
    outcomes = out_of_fold(blend, context.data).double().cpu().numpy()
    uplift = outcomes - outcomes[:, :1] - means[context.fold]
    errors = r_errors(outcome_residual, nuisance.treatment_residual, uplift)
    effects, _ = fit_constant_effects(
        errors[:, None], nuisance.treatment_residual[:, 1:], nuisance.correction
    )
    return context.tensor((np.append(0, effects) - means)[:, None])


def _mean_uplift(source: Teacher, context: FitContext) -> Floats:
    """[members, 1 + arms]: each member's mean uplift, all on the same sample of rows."""
    sample = context.log.x[:: 1 + len(context.fold) // CENTRING_ROWS]
    return np.array([source(member, sample).mean(0) for member in range(context.spec.members)])


def _centred_uplift(source: Teacher, context: FitContext, rows: Indices) -> Floats:
    """[rows, 1 + arms]: held-out uplift, less the mean of the member that predicted it.

    That mean holds the other folds' sampling noise, which runs against this fold's own.
    """
    fold = context.fold[rows]
    return each_fold(source, context.log.x[rows], fold) - _mean_uplift(source, context)[fold]
