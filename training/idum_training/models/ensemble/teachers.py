"""IDUM's teachers. Each has one model for each fold, which never saw that fold."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from idum.arrays import Floats, Matrix
from idum_training.models.context import FitContext
from idum_training.models.ensemble.regression import fit_regression
from idum_training.models.idum.basis import STEP_WIDTH, Basis
from idum_training.models.learner import Batch, NetworkSpec
from idum_training.nuisance.trees import Forest, cross_fit, min_feature_gain

Teacher = Callable[[int, Matrix], Floats]
"""A member and raw rows, to [rows, 1 + arms]: each arm's uplift, with 0 for control."""

SPLIT_FEE = 6.0
MOST_STEPS = 24
LESSON_ROWS = 30_000
SWAPPED_SHARE = 0.3


def tree_teacher(job: FitContext) -> Teacher:
    """Boosted trees on the outcome (an S-learner), with random splits, so nearly smooth."""

    def teach(member: int, x: Matrix) -> Floats:
        outcomes = job.forest.predict(member, x)
        return outcomes - outcomes[:, :1]

    return teach


def effect_trees(job: FitContext) -> list[Forest]:
    """For each arm, boosted trees on the effect itself (an R-learner), with exact splits."""
    log, forests = job.log, []
    for arm in range(1, job.task.arms):
        effects, weight = job.nuisance.contrast(arm)
        pair = weight > 0
        target, weight = effects[pair] / job.task.link.spread, weight[pair] / weight[pair].mean()
        noise = float(np.mean((weight * target) ** 2))
        forests.append(
            cross_fit(
                log.x if pair.all() else log.x[pair],
                target,
                job.fold[pair],
                categorical=log.categorical,
                weight=weight,
                min_feature_gain=min_feature_gain(log.x.shape[1]) * noise,
                min_gain_to_split=SPLIT_FEE * noise,
                feature_fraction=1.0,
                learning_rate=0.2,
                num_leaves=6,
                seed=job.seed,
            )
        )
    return forests


def effect_teacher(job: FitContext, forests: Sequence[Forest]) -> Teacher:
    def teach(member: int, x: Matrix) -> Floats:
        effects = [trees.predict(member, x) for trees in forests]
        return job.task.link.spread * np.column_stack([np.zeros(len(x)), *effects])

    return teach


def steps_of(job: FitContext, forests: Sequence[Forest]) -> list[tuple[int, float]]:
    """Where those trees' best splits fall: a column, and a place on its scale."""
    inputs, gains = job.task.inputs, Counter[tuple[int, float]]()
    for trees in forests:
        for feature, threshold, gain in trees.splits():
            gains[feature, threshold] += gain  # type: ignore[assignment]
    steps: list[tuple[int, float]] = []
    for (feature, threshold), _ in gains.most_common():
        column = inputs.numeric.tolist().index(feature)
        place = float(inputs.of(np.full((1, job.log.x.shape[1]), threshold, np.float32))[0, column])
        if all(column != other or abs(place - at) > STEP_WIDTH for other, at in steps):
            steps.append((column, place))
        if len(steps) == MOST_STEPS:
            break
    return steps


def regression_teacher(job: FitContext, task: NetworkSpec, data: Batch) -> Teacher:
    basis = Basis(task.inputs, task.leading, 0).to(job.device)
    return network_teacher(fit_regression(task, data, basis), job)


def network_teacher(network: Callable[[Tensor], Tensor], job: FitContext) -> Teacher:
    """From anything that takes [rows, columns] to [members, rows, 1 + arms]."""

    @torch.no_grad()
    def teach(member: int, x: Matrix) -> Floats:
        outcomes = torch.cat([network(part)[member] for part in job.task.inputs.of(x).split(4_096)])
        return (outcomes - outcomes[:, :1]).double().cpu().numpy()

    return teach


def distillation_data(
    job: FitContext, teachers: Mapping[str, Teacher], weights: Mapping[str, float]
) -> Batch:
    """Rows of the log and perturbed copies. `teacher` [rows, members, 1 + arms] is their blend."""
    rng = np.random.default_rng(job.seed)
    rows = np.resize(rng.permutation(len(job.fold)), min(LESSON_ROWS, 20 * len(job.fold)))
    x = _perturbed(job.log.x[rows], rng)
    taught = sum(
        weights[name] * np.stack([teach(member, x) for member in range(job.task.members)], 1)
        for name, teach in teachers.items()
        if weights[name]
    )
    return {
        "x": job.task.inputs.of(x),
        "arm": job.tensor(job.log.arm[rows]),
        "fold": job.tensor(job.fold[rows]),
        "weight": job.tensor(np.ones(len(rows))),
        "teacher": job.tensor(np.asarray(taught)),
    }


def _perturbed(x: Matrix, rng: np.random.Generator) -> Matrix:
    """In half the rows, some values come from other rows, so the student learns off the log too."""
    swapped = (rng.random(x.shape) < SWAPPED_SHARE) & (rng.random((len(x), 1)) < 0.5)
    return np.where(swapped, rng.permuted(x, axis=0), x)
