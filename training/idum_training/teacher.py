"""Boosted trees as IDUM's teacher: their uplift on the log's rows, and on perturbed copies."""

import numpy as np

from idum.encoder import Matrix
from idum_training.job import Job
from idum_training.networks.learner import Batch
from idum_training.trees import cross_fit

LESSON_ROWS = 30_000
SWAPPED_SHARE = 0.3


def lessons(job: Job) -> Batch:
    """`teacher` is [rows, members, 1 + arms]. Each member's teacher never saw that member's fold.

    The teacher is an S-learner, and on top of it an R-learner of the effect that it missed.
    """
    log, fold, members = job.log, job.fold, job.task.members
    forest = job.forest
    rng = np.random.default_rng(job.seed)
    rows = np.resize(rng.permutation(len(fold)), min(LESSON_ROWS, 20 * len(fold)))
    x = _perturbed(log.x[rows], rng)
    taught = np.stack([forest.predict(member, x) for member in range(members)], 1)
    taught -= taught[..., :1]

    seen = forest.out_of_fold(log.x, fold) if job.hidden_confounders else job.nuisance.expected
    for arm in range(1, job.task.arms):
        effects, weight = job.nuisance.contrast(arm)
        missed = (effects - seen[:, arm] + seen[:, 0]) / job.task.link.spread
        pair = weight > 0
        second = cross_fit(
            log.x[pair],
            missed[pair],
            fold[pair],
            categorical=log.categorical,
            weight=weight[pair] / weight[pair].mean(),
            seed=job.seed,
            learning_rate=0.05,
            num_leaves=4,
        )
        for member in range(members):
            taught[:, member, arm] += job.task.link.spread * second.predict(member, x)
    return {
        "x": job.columns(x),
        "arm": job.tensor(log.arm[rows]),
        "fold": job.tensor(fold[rows]),
        "weight": job.tensor(np.ones(len(rows))),
        "teacher": job.tensor(taught),
    }


def _perturbed(x: Matrix, rng: np.random.Generator) -> Matrix:
    """In half the rows, some values come from other rows, so the student learns off the log too."""
    swapped = (rng.random(x.shape) < SWAPPED_SHARE) & (rng.random((len(x), 1)) < 0.5)
    return np.where(swapped, rng.permuted(x, axis=0), x)
