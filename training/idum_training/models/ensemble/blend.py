"""The default model: two IDUM networks, blended and calibrated on rows that they never saw.

One learns from the outcomes. The other learns from teachers, which are better on some logs but
are not networks. How much each source counts is the log's to decide.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from idum_training.models.context import FitContext
from idum_training.models.ensemble import stacking, teachers
from idum_training.models.ensemble.leading import leading_columns
from idum_training.models.ensemble.networks import Likelihood, Student
from idum_training.models.ensemble.settings import EnsembleSettings
from idum_training.models.fit import fit
from idum_training.models.idum.basis import Basis
from idum_training.models.learner import Batch, Learner

USED_PENALTY, UNUSED_PENALTY = 0.3, 8.0
"""Factors on a feature's sparsity penalty, where the trees used it and where they did not."""
STUDENT_ROUNDS = 10


class Blend(nn.Module):
    """The likelihood network's baseline, plus its weighted uplift, the student's, and a shift.

    It takes [rows, columns] to [members, rows, 1 + arms]. The student has learnt the teachers'
    weighted sum, so it needs no weight of its own.
    """

    shift: Tensor

    def __init__(
        self, likelihood: Learner, student: Learner | None, weights: Mapping[str, float]
    ) -> None:
        super().__init__()
        self.likelihood = likelihood
        self.student = student
        self.weights = dict(weights)
        self.register_buffer("shift", torch.zeros(likelihood.members, 1, likelihood.arms))

    def forward(self, x: Tensor) -> Tensor:
        outcomes = self.likelihood(x).mT
        baseline = outcomes[:, :1]
        blended = baseline + self.weights["likelihood"] * (outcomes - baseline) + self.shift.mT
        return (blended if self.student is None else blended + self.student(x).mT).mT


def fit_blend(context: FitContext[EnsembleSettings]) -> Blend:
    """Fit the likelihood network and the teachers, weigh them, and distil the teachers."""
    settings = context.settings
    spec = context.spec
    leading = leading_columns(context) if settings.shapes else []
    data = context.weighted(context.tensor(context.nuisance.overlap))
    penalty_factors = context.tensor(np.where(context.gains > 0, USED_PENALTY, UNUSED_PENALTY))
    likelihood = fit(Likelihood(spec, settings, Basis(spec.inputs, leading), penalty_factors), data)

    sources = {"likelihood": teachers.network_teacher(likelihood, context)}
    steps = []
    if settings.trees:
        sources["trees"] = teachers.tree_teacher(context)
    if settings.steps:
        forests = teachers.effect_trees(context)
        sources["steps"] = teachers.effect_teacher(context, forests)
        steps = teachers.step_thresholds(context, forests)
    if settings.regression:
        sources["regression"] = teachers.regression_teacher(context, leading, data)

    outcome_residual = stacking.outcome_residual_with(likelihood, context)
    weights = dict.fromkeys(sources, 1 / len(sources))
    if settings.calibrate:
        weights = stacking.source_weights(sources, outcome_residual, context)

    del sources["likelihood"]  # It is served itself. The others need a student.
    student = None
    if any(weights[name] for name in sources):
        basis = Basis(spec.inputs, leading, settings.quantiles, steps)
        distillation_data = teachers.distillation_data(context, sources, weights)
        student = _fit_student(context, basis, penalty_factors, distillation_data)
    blend = Blend(likelihood, student, weights).to(context.device)
    if settings.calibrate:
        blend.shift = stacking.calibration_shift(blend, outcome_residual, context)
    return blend


def _fit_student(
    context: FitContext[EnsembleSettings], basis: Basis, penalty_factors: Tensor, data: Batch
) -> Learner:
    """Its targets have no noise, so it is wider and less penalised than the likelihood network."""
    level = data["teacher"].mean((0, 1))
    scale = float((data["teacher"] - level)[..., 1:].std()) + 1e-6 * context.spec.link.spread
    settings = replace(
        context.settings,
        sparsity=context.settings.sparsity / 30,
        rounds=min(context.settings.rounds, STUDENT_ROUNDS),
        hidden=2 * context.settings.hidden,
    )
    return fit(Student(context.spec, settings, basis, penalty_factors, level, scale), data)
