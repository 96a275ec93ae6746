"""Offers that went to whole stores, households or days. Their rows are not independent."""

import shlex

import numpy as np

from idum.arrays import Floats, Indices, Integers
from idum.errors import IdumError, quoted
from idum_training.data.columns import Column
from idum_training.data.log import Log

FEWEST_CLUSTERS = 4
"""In each arm. With fewer, an arm's effect cannot be told from the differences between clusters."""
SAMPLE_ROWS = 100_000
WHOLE, PARTIAL = 0.9, 0.25
"""Correlations of the arm within a value. A category that the model reads in full is adjusted for,
so it counts only when it settles the arm; any other column, when it goes some way to that."""
CERTAIN = 5.0
REPEATED_SHARE = 0.1


def refuse_clusters(log: Log, chances: Floats) -> None:
    """Stop at clusters that were not named, or that are too few.

    `chances` is [rows, 1 + arms]: what they would be if single users were randomised.
    """
    if log.roles.cluster is not None and log.unit is not None:
        _check_enough(log, log.unit)
    # One row stands for each unit, so that only a grouping above the named one is found.
    rows = np.arange(len(log.y)) if log.unit is None else np.unique(log.unit, return_index=True)[1]
    got = np.eye(chances.shape[1])[log.arm]
    if log.environments is not None:
        period = Column(log.roles.environment or "", log.environments.exact, False)
        if groups := _clusters(period, rows, got - got.mean(0), None):
            raise _advice(period.name, groups, " in place of --environment")

    residuals = got - chances
    sample = rows[:: 1 + len(rows) // SAMPLE_ROWS]
    candidates = [(c, rows) for c in log.side_columns] + [(c, sample) for c in log.columns]
    periods = [None] if log.environments is None else [None, log.environments.exact.astype(int)]
    for period_of in periods:  # A store may have been drawn anew each week.
        found = [
            (groups, bool((column.cells[some] % 1 > 0).any()), column.name)
            for column, some in candidates
            if (groups := _clusters(column, some, residuals, period_of))
        ]
        if found:
            groups, _, name = min(found)
            raise _advice(name, groups)


def _clusters(column: Column, rows: Indices, residuals: Floats, period: Integers | None) -> int:
    """How many values the column has, if the arm goes with the value; else 0."""
    cells = np.nan_to_num(column.cells[rows], nan=np.inf)
    distinct = np.unique(cells)
    # Measurements repeat in copied rows too, and then name no cluster.
    measured = (distinct[np.isfinite(distinct)] % 1).any()
    if len(distinct) > len(rows) / (20 if measured else 1 + REPEATED_SHARE):
        return 0
    group: Indices = np.searchsorted(distinct, cells).ravel()
    if period is not None:
        group = np.unique(period[rows] * len(distinct) + group, return_inverse=True)[1]
    sizes = np.bincount(group)
    shared = sizes > 1
    sums, squares = (
        np.column_stack([np.bincount(group, arm) for arm in each.T])[shared]
        for each in (residuals[rows], residuals[rows] ** 2)
    )
    sizes = sizes[shared, None]
    control = (sums[:, 0] > 0).sum()
    if min(control, len(sums) - control) < FEWEST_CLUSTERS:
        return 0
    # The intraclass correlation: each row's residual against the mean of the others in its group.
    within = ((sums**2 - squares) / (sizes - 1)).sum() / squares.sum()
    noise = np.sqrt(2 * (squares.sum(1) ** 2 / (sizes * (sizes - 1))[:, 0]).sum()) / squares.sum()
    if not column.categorical and _follows_the_number(sums / sizes, sizes):
        return 0
    least = WHOLE if column.categorical and column.use == "feature" else PARTIAL
    return len(distinct) if within > max(least, CERTAIN * noise) else 0


def _follows_the_number(means: Floats, sizes: Integers) -> bool:
    """Whether neighbouring values get similar arms, as under a rule on that number.

    Clusters that were drawn at random show no such order. `means` is each value's mean treatment
    residual [values, 1 + arms].
    """
    weight = np.minimum(sizes[1:], sizes[:-1])
    steps = (weight * np.diff(means, axis=0) ** 2).sum()
    return bool(steps < 0.4 * (weight * (means[1:] ** 2 + means[:-1] ** 2)).sum())


def _advice(name: str, groups: int, instead: str = "") -> IdumError:
    """The error for clusters that were not named with --cluster."""
    return IdumError(
        f"Offers were given out by {quoted(name)}, not user by user: rows that share one of its "
        f"{groups:,} values got the same arm. If those were drawn by lot, use "
        f"--cluster {shlex.quote(name)}{instead}, so that intervals count each as one. If they "
        "were chosen by hand or by a rule, this log cannot show the effect."
    )


def _check_enough(log: Log, unit: Integers) -> None:
    """Raise if an arm went to too few clusters."""
    for arm, label in enumerate(log.arms.labels):
        if (clusters := len(np.unique(unit[log.arm == arm]))) < FEWEST_CLUSTERS:
            raise IdumError(
                f"{quoted(label)} went to only {clusters} of {quoted(log.roles.cluster)}, and each "
                f"arm needs {FEWEST_CLUSTERS}. With so few, an effect cannot be told from their "
                "other differences. Test in more of them, or draw users by lot inside each."
            )
