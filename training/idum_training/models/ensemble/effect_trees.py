"""The teacher for effects of any shape: boosted trees on the R-loss, given the baseline too."""

import numpy as np

from idum.arrays import Floats, Matrix
from idum_training.data.rows import Widened
from idum_training.models.context import FitContext
from idum_training.models.ensemble.evidence import Evidence
from idum_training.models.ensemble.regression import Users
from idum_training.models.link import Link
from idum_training.nuisance.r_loss import pseudo_outcomes
from idum_training.nuisance.trees import Forest, cross_fit


def fit_effect_trees(
    context: FitContext, evidence: Evidence, users: Users, residual: Floats, regressor: Floats
) -> Forest:
    """Trees for g in `residual` = `regressor` * s(x) * g(x) + noise. Both are [rows]."""
    regressor = regressor * users.scale.numpy()
    regressor = np.where(np.abs(regressor) < 1e-6, 1e-6, regressor)
    target, weight = pseudo_outcomes(residual / evidence.link.spread, regressor)
    weight = weight * evidence.precision
    weight = weight / weight.mean()
    return cross_fit(
        Widened(evidence.x, users.columns[:, -1:].numpy()),
        target,
        evidence.fold,
        categorical=context.log.categorical,
        weight=weight,
        seed=context.seed,
        learning_rate=0.07,
        num_leaves=6,
        feature_fraction=1.0,
        bagging_fraction=0.5,
        bagging_freq=1,
        min_data_in_leaf=0,
        min_sum_hessian_in_leaf=np.clip(len(target) / 100, 10, 200) / 2,
    )


def tree_response(trees: Forest, fold: int, x: Matrix, users: Users, link: Link) -> Floats:
    """[rows], in the outcome's units, from the trees that never saw `fold`.

    For the fold after the last, which has no rows, it is the mean of every fold's trees.
    """
    wide = np.column_stack([x, users.columns[:, -1].numpy()])
    folds = [fold] if fold < len(trees.boosters) else range(fold)
    return link.spread * users.scale.numpy() * np.mean([trees.predict(k, wide) for k in folds], 0)
