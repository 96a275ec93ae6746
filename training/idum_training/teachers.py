"""IDUM's teachers. Each has one model for each fold, which never saw that fold."""

from collections.abc import Callable, Mapping

import numpy as np
import torch

from idum.encoder import Matrix
from idum_training.job import Job
from idum_training.log import Floats
from idum_training.networks.basis import Basis
from idum_training.networks.learner import Batch, Task
from idum_training.regression import fit_regression
from idum_training.trees import cross_fit, each_fold, entry_fee

Teacher = Callable[[int, Matrix], Floats]
"""A member and raw rows, to [rows, 1 + arms]: each arm's uplift, with 0 for control."""

LESSON_ROWS = 30_000
SWAPPED_SHARE = 0.3


def tree_teacher(job: Job) -> Teacher:
    """Boosted trees: an S-learner, and on top of it an R-learner of the effect that it missed."""
    log, spread = job.log, job.task.link.spread
    seen = (
        job.forest.out_of_fold(log.x, job.fold) if job.hidden_confounders else job.nuisance.expected
    )
    corrections = []
    for arm in range(1, job.task.arms):
        effects, weight = job.nuisance.contrast(arm)
        pair = weight > 0
        missed, weight = (
            (effects - seen[:, arm] + seen[:, 0])[pair] / spread,
            weight[pair] / weight[pair].mean(),
        )
        corrections.append(
            cross_fit(
                log.x[pair],
                missed,
                job.fold[pair],
                categorical=log.categorical,
                weight=weight,
                entry_fee=entry_fee(log.x.shape[1]) * float(np.mean((weight * missed) ** 2)) * 0.75,
                seed=job.seed,
                extra_trees=True,
                num_leaves=4,
            )
        )

    def teach(member: int, x: Matrix) -> Floats:
        outcomes = job.forest.predict(member, x)
        outcomes[:, 1:] += spread * np.column_stack(
            [trees.predict(member, x) for trees in corrections]
        )
        return outcomes - outcomes[:, :1]

    return teach


def regression_teacher(job: Job, task: Task, data: Batch) -> Teacher:
    basis = Basis(task.inputs, task.leading, 0).to(job.device)
    regression = fit_regression(task, data, basis)

    def teach(member: int, x: Matrix) -> Floats:
        outcomes = torch.cat(
            [regression(part)[member] for part in job.task.inputs.of(x).split(16_384)]
        )
        return (outcomes - outcomes[:, :1]).double().cpu().numpy()

    return teach


def held_out(teacher: Teacher, job: Job) -> Floats:
    return each_fold(teacher, job.log.x, job.fold)


def lessons(job: Job, teachers: Mapping[str, Teacher], weights: Mapping[str, float]) -> Batch:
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
