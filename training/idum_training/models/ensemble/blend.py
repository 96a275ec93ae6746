"""The default model: two IDUM networks, blended and calibrated on rows that they never saw.

One learns from the outcomes. The other learns from teachers, which are better on some logs but
are not networks. How much each source counts is the log's to decide.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import nnls
from scipy.special import softmax
from torch import Tensor, nn

from idum.arrays import Floats, Indices
from idum_training.data.rows import each_fold, importance_sample
from idum_training.models.context import FitContext
from idum_training.models.ensemble import teachers
from idum_training.models.ensemble.leading import leading_columns
from idum_training.models.ensemble.networks import Likelihood, Student
from idum_training.models.fit import fit, out_of_fold
from idum_training.models.learner import Learner

TEMPERING = 0.25
"""A source's share grows with its held-out likelihood, to this power: close ones are averaged."""
SHARE_SPREAD, SCALE_SPREAD = 0.1, 0.4
"""How far one weight, and all together, are expected to lie from those shares."""
USED_PRICE, UNUSED_PRICE = 0.3, 8.0
"""What a feature's sparsity penalty is multiplied by, as the trees used it or did not."""
STUDENT_ROUNDS = 10
NEGLIGIBLE = 0.02
CENTRING_ROWS = 4_000


class Blend(nn.Module):
    """[rows, columns] to [members, rows, 1 + arms]. The baseline is the likelihood network's."""

    shift: Tensor

    def __init__(
        self, likelihood: Learner, taught: Learner | None, weights: Mapping[str, float]
    ) -> None:
        super().__init__()
        self.likelihood, self.taught, self.weights = likelihood, taught, dict(weights)
        self.register_buffer("shift", torch.zeros(likelihood.members, 1, likelihood.arms))

    def forward(self, x: Tensor) -> Tensor:
        outcomes = self.likelihood(x).mT
        baseline = outcomes[:, :1]
        blended = baseline + self.weights["likelihood"] * (outcomes - baseline) + self.shift.mT
        return (blended if self.taught is None else blended + self.taught(x).mT).mT


def fit_blend(job: FitContext) -> Blend:
    hyper, nuisance = job.hyper, job.nuisance
    task = replace(job.task, leading=leading_columns(job) if hyper.shapes else ())
    data = job.data | {"weight": job.tensor(nuisance.overlap) * job.balancing}
    priced = replace(task, prices=job.tensor(np.where(job.gains > 0, USED_PRICE, UNUSED_PRICE)))
    likelihood = fit(Likelihood(priced, replace(hyper, quantiles=0)), data)
    sources = {"likelihood": teachers.network_teacher(likelihood, job)}
    if hyper.trees:
        sources["trees"] = teachers.tree_teacher(job)
    if hyper.steps:
        forests = teachers.effect_trees(job)
        sources["steps"] = teachers.effect_teacher(job, forests)
        priced = replace(priced, steps=teachers.steps_of(job, forests))
    if hyper.regression:
        sources["regression"] = teachers.regression_teacher(job, task, data)

    outcome_residual = _surprise(likelihood, job)
    weights = dict.fromkeys(sources, 1 / len(sources))
    if hyper.calibrate:
        weights = _weights(sources, outcome_residual, job)
    del sources["likelihood"]
    taught = None
    if any(weights[name] for name in sources):
        distillation_data = teachers.distillation_data(job, sources, weights)
        level = distillation_data["teacher"].mean((0, 1))
        scale = (
            float((distillation_data["teacher"] - level)[..., 1:].std()) + 1e-6 * task.link.spread
        )
        student = replace(
            hyper,
            sparsity=hyper.sparsity / 30,
            rounds=min(hyper.rounds, STUDENT_ROUNDS),
            hidden=2 * hyper.hidden,
        )
        taught = fit(Student(priced, student, level, scale), distillation_data)
    blend = Blend(likelihood, taught, weights).to(job.device)
    if hyper.calibrate:
        _calibrate(blend, outcome_residual, job)
    return blend


def _surprise(likelihood: Learner, job: FitContext) -> Floats:
    """What the best mix of the nuisance trees and the network leaves unexplained of each
    outcome.
    """
    nuisance = job.nuisance
    expected = out_of_fold(likelihood, job.data).double().cpu().numpy()
    gap = nuisance.outcome_residual - job.log.y + (expected * nuisance.propensity).sum(1)
    return nuisance.outcome_residual - gap * np.clip(
        gap @ nuisance.outcome_residual / (gap @ gap + 1e-30), 0, 1
    )


def _means(source: teachers.Teacher, job: FitContext) -> Floats:
    """[members, 1 + arms], on the same rows for every member."""
    sample = job.log.x[:: 1 + len(job.fold) // CENTRING_ROWS]
    return np.array([source(member, sample).mean(0) for member in range(job.task.members)])


def _predicted(source: teachers.Teacher, job: FitContext, rows: Indices) -> Floats:
    """What the source's held-out uplift says of each row's surprise.

    Each member's mean is taken off: it is the other folds' luck, and misleads.
    """
    fold = job.fold[rows]
    uplift = each_fold(source, job.log.x[rows], fold) - _means(source, job)[fold]
    return (uplift * job.nuisance.lottery[rows]).sum(1)


def _less_levels(columns: Floats, lottery: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """What is left of each column after a constant effect of each arm, and those effects."""
    root = np.sqrt(weight)[:, None]
    columns, lottery = columns * root, lottery[:, 1:] * root
    levels = np.linalg.lstsq(lottery, columns)[0]
    return columns - lottery @ levels, np.asarray(levels, np.float64)


def _weights(
    sources: Mapping[str, teachers.Teacher], outcome_residual: Floats, job: FitContext
) -> dict[str, float]:
    """Those that minimise the held-out R-loss, are not negative, and lean towards fair shares."""
    lottery, correction = job.nuisance.lottery, job.nuisance.correction
    rows, chances = importance_sample(
        outcome_residual * np.abs(lottery).sum(1) * correction, job.seed
    )
    said = [_predicted(source, job, rows) for source in sources.values()]
    columns, _ = _less_levels(
        np.column_stack([*said, outcome_residual[rows]]), lottery[rows], correction[rows] / chances
    )
    effects, target = columns[:, :-1], columns[:, -1]
    noise = np.linalg.norm(target - effects.mean(1)) / len(outcome_residual) ** 0.5 + 1e-12
    shares = softmax(-TEMPERING * (((target[:, None] - effects) / noise) ** 2).sum(0) / 2)
    prior = SHARE_SPREAD**2 * np.eye(len(shares)) + SCALE_SPREAD**2 * np.outer(shares, shares)
    pull = noise * np.linalg.cholesky(np.linalg.inv(prior)).T
    weights = nnls(np.vstack([effects, pull]), np.append(target, pull @ shares))[0]
    return dict(zip(sources, np.where(weights < NEGLIGIBLE, 0, weights).tolist(), strict=True))


def _calibrate(blend: Blend, outcome_residual: Floats, job: FitContext) -> None:
    """Shift each arm so that its mean uplift is what the held-out rows show."""
    nuisance, means = job.nuisance, _means(teachers.network_teacher(blend, job), job)
    outcomes = out_of_fold(blend, job.data).double().cpu().numpy()
    uplift = outcomes - outcomes[:, :1] - means[job.fold]
    left = outcome_residual - (uplift * nuisance.lottery).sum(1)
    levels = np.append(0, _less_levels(left[:, None], nuisance.lottery, nuisance.correction)[1])
    blend.shift = job.tensor((levels - means)[:, None])
