"""Models of uplift that cannot be served as a network, and the data that distils them into one.

Each teacher has one model for each fold, which never saw that fold.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from idum.arrays import Floats, Matrix
from idum_training.models.context import FitContext
from idum_training.models.ensemble.regression import fit_regression
from idum_training.models.idum.basis import STEP_WIDTH, Basis
from idum_training.models.learner import Batch
from idum_training.nuisance.trees import Forest, cross_fit, min_feature_gain

Teacher = Callable[[int, Matrix], Floats]
"""A member and raw rows, to [rows, 1 + arms]: each arm's uplift, with 0 for control."""

MIN_SPLIT_GAIN = 6.0
MOST_STEPS = 24
DISTILLATION_ROWS = 30_000
SWAPPED_SHARE = 0.3


def tree_teacher(context: FitContext) -> Teacher:
    """Boosted trees on the outcome (an S-learner), with random splits, so nearly smooth."""

    def teach(member: int, x: Matrix) -> Floats:
        outcomes = context.forest.predict(member, x)
        return outcomes - outcomes[:, :1]

    return teach


def effect_trees(context: FitContext) -> list[Forest]:
    """For each arm, boosted trees on the effect itself (an R-learner), with exact splits."""
    log = context.log
    forests = []
    for arm in range(1, context.spec.arms):
        effects, weight = context.nuisance.contrast(arm)
        pair = weight > 0
        target = effects[pair] / context.spec.link.spread
        weight = weight[pair] / weight[pair].mean()
        noise = float(np.mean((weight * target) ** 2))
        forests.append(
            cross_fit(
                log.x if pair.all() else log.x[pair],
                target,
                context.fold[pair],
                categorical=log.categorical,
                weight=weight,
                min_feature_gain=min_feature_gain(log.x.shape[1]) * noise,
                min_gain_to_split=MIN_SPLIT_GAIN * noise,
                feature_fraction=1.0,
                learning_rate=0.2,
                num_leaves=6,
                seed=context.seed,
            )
        )
    return forests


def effect_teacher(context: FitContext, forests: Sequence[Forest]) -> Teacher:
    """The teacher made of the forests that `effect_trees` gives."""

    def teach(member: int, x: Matrix) -> Floats:
        effects = [trees.predict(member, x) for trees in forests]
        return context.spec.link.spread * np.column_stack([np.zeros(len(x)), *effects])

    return teach


def step_thresholds(context: FitContext, forests: Sequence[Forest]) -> list[tuple[int, float]]:
    """The forests' best splits, each as an input column and a threshold on that column's scale."""
    inputs = context.spec.inputs
    gains = Counter[tuple[int, float]]()
    for trees in forests:
        for feature, threshold, gain in trees.splits():
            gains[feature, threshold] += gain  # type: ignore[assignment]
    steps: list[tuple[int, float]] = []
    for (feature, threshold), _ in gains.most_common():
        column = inputs.numeric.tolist().index(feature)
        threshold = float(
            inputs.of(np.full((1, context.log.x.shape[1]), threshold, np.float32))[0, column]
        )
        if all(column != other or abs(threshold - at) > STEP_WIDTH for other, at in steps):
            steps.append((column, threshold))
        if len(steps) == MOST_STEPS:
            break
    return steps


def regression_teacher(context: FitContext, leading: Sequence[int], data: Batch) -> Teacher:
    """A sparse Bayesian regression on the inputs, and on the leading ones' curves and products."""
    basis = Basis(context.spec.inputs, leading).to(context.device)
    return network_teacher(fit_regression(context.spec, data, basis), context)


def network_teacher(network: Callable[[Tensor], Tensor], context: FitContext) -> Teacher:
    """A teacher made of any function from [rows, columns] to [members, rows, 1 + arms]."""

    @torch.no_grad()
    def teach(member: int, x: Matrix) -> Floats:
        outcomes = torch.cat(
            [network(part)[member] for part in context.spec.inputs.of(x).split(4_096)]
        )
        return (outcomes - outcomes[:, :1]).double().cpu().numpy()

    return teach


def distillation_data(
    context: FitContext, teachers: Mapping[str, Teacher], weights: Mapping[str, float]
) -> Batch:
    """What the student is fitted to: rows of the log, and perturbed copies of them.

    `teacher` [rows, members, 1 + arms] is the weighted sum of the teachers' uplift on each.
    """
    rng = np.random.default_rng(context.seed)
    rows = np.resize(
        rng.permutation(len(context.fold)), min(DISTILLATION_ROWS, 20 * len(context.fold))
    )
    x = _perturbed(context.log.x[rows], rng)
    blended = sum(
        weights[name] * np.stack([teach(member, x) for member in range(context.spec.members)], 1)
        for name, teach in teachers.items()
        if weights[name]
    )
    return {
        "x": context.spec.inputs.of(x),
        "arm": context.tensor(context.log.arm[rows]),
        "fold": context.tensor(context.fold[rows]),
        "weight": context.tensor(np.ones(len(rows))),
        "teacher": context.tensor(np.asarray(blended)),
    }


def _perturbed(x: Matrix, rng: np.random.Generator) -> Matrix:
    """Swap some values in half of the rows, so that the student learns away from the log too."""
    swapped = (rng.random(x.shape) < SWAPPED_SHARE) & (rng.random((len(x), 1)) < 0.5)
    return np.where(swapped, rng.permuted(x, axis=0), x)
