"""Split a log into folds, so that every row can be judged by a model that never saw it."""

import numpy as np

from idum.arrays import Integers
from idum.errors import IdumError, quoted
from idum_training.data.log import Log

FOLDS = 4
FEWEST_HELD_OUT_ENVIRONMENTS = 3


def by_user(log: Log, seed: int) -> Integers:
    """[rows]: each row's fold, stratified by arm and by whether the outcome is 0.

    A user's or a cluster's rows stay in one fold.
    """
    user = np.arange(len(log.y)) if log.unit is None else log.unit
    stratum = np.zeros(user.max() + 1, np.int64)
    stratum[user] = 2 * log.arm + (log.y != 0) * (log.roles.cluster is None)
    if len(stratum) < 2 * FOLDS:
        name = quoted(log.roles.cluster or log.roles.id)
        raise IdumError(
            f"Column {name} has only {len(stratum)} values. A log needs {2 * FOLDS} users or "
            "clusters, since fewer cannot tell an effect from their other differences."
        )
    order = np.lexsort([np.random.default_rng(seed).random(len(stratum)), stratum])
    return (np.argsort(order) % FOLDS)[user]


def by_environment(log: Log) -> Integers | None:
    """[rows]: folds made of whole environments.

    None where there are too few, or where a user or most of an arm would cross a fold.
    """
    if log.environments is None or len(log.environments.names) < FEWEST_HELD_OUT_ENVIRONMENTS:
        return None
    if log.joined:  # The latest log may be the only one that shows today's effect.
        return None
    if log.reads_environment:  # Later users come from these same environments.
        return None
    sizes = np.bincount(log.environments.group)
    filled = np.zeros(min(FOLDS, len(sizes)))
    fold_of = np.zeros(len(sizes), np.int64)
    for group in np.argsort(-sizes, kind="stable"):
        fold_of[group] = filled.argmin()
        filled[filled.argmin()] += sizes[group]
    fold = fold_of[log.environments.group]
    if log.unit is not None and len(np.unique(log.unit * FOLDS + fold)) > log.unit.max() + 1:
        return None
    counts = np.array(
        [np.bincount(log.arm[fold == k], minlength=len(log.arms.sizes)) for k in range(len(filled))]
    )
    return fold if (counts <= 0.5 * log.arms.sizes).all() else None
