"""Boosted trees, cross-fitted: one model for each fold, stopped by the other folds' loss."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Self

import lightgbm
import numpy as np
import polars as pl

from idum.arrays import Floats, Indices, Integers, Matrix
from idum_training.data.rows import SIDE_BY_SIDE, Rows, Widened, each_fold, importance_sample

PATIENCE = 15
PILOT_ROUNDS = 30


@dataclass(frozen=True)
class Forest:
    """One LightGBM model for each fold, fitted on the other folds."""

    boosters: Sequence[lightgbm.Booster]
    columns: Sequence[Indices]
    """Those that each fold's trees read."""
    width: int
    rounds: Sequence[int]
    """Each fold's, as the other folds' held-out loss chose it."""

    def predict(self, fold: int, x: Matrix) -> Floats:
        """From the model that never saw `fold`."""
        return np.asarray(
            self.boosters[fold].predict(
                x[:, self.columns[fold]], num_iteration=self.rounds[fold], num_threads=1
            )
        )

    def out_of_fold(self, x: Rows, fold: Integers) -> Floats:
        return each_fold(self.predict, x, fold)

    def gains(self) -> Floats:
        """[folds, columns]: how much that fold's trees gained by splitting on the column."""
        gains = np.zeros((len(self.boosters), self.width))
        for fold, booster in enumerate(self.boosters):
            gains[fold, self.columns[fold]] = booster.feature_importance("gain", self.rounds[fold])
        return gains


def min_feature_gain(columns: int) -> float:
    """The gain, as a chi-squared, that the best of so many columns of noise is likely to reach."""
    return 10 + 2 * math.log(columns)


def lightgbm_parameters(rows: int) -> dict[str, Any]:
    """Cautious and repeatable settings for a log of this size."""
    return {
        "objective": "l2",
        "learning_rate": 0.1,
        "num_leaves": 8,
        "min_data_in_leaf": int(np.clip(rows / 300, 5, 200)),
        "feature_fraction": 0.7,
        "lambda_l2": 5.0,
        "max_bin": 63,
        "bin_construct_sample_cnt": 20_000,
        # With sparse or bundled bins, LightGBM 4.7 can crash on a subset of the rows.
        "is_enable_sparse": False,
        "enable_bundle": False,
        "num_threads": max(1, pl.thread_pool_size() // SIDE_BY_SIDE),
        "deterministic": True,
        "force_col_wise": True,
        "feature_pre_filter": False,
        "verbose": -1,
    }


def cross_fit(
    x: Rows,
    target: Floats | Integers,
    fold: Integers,
    *,
    categorical: Sequence[bool] = (),
    weight: Floats | None = None,
    most_rounds: int = 600,
    min_feature_gain: float = 0.0,
    free: int = 0,
    **parameters: Any,
) -> Forest:
    """Fit boosted trees for each fold, and stop them all when their held-out loss is lowest.

    `parameters` are LightGBM's, laid over cautious defaults. With `min_feature_gain`, a fold's
    trees read only the columns on which a short pilot found a split that gains that much, and the
    last `free` ones. They learn from a weighted sample of a large log, in which noise gains more,
    so the least gains rise to match.
    """
    errors = _errors(target, weight, "num_class" in parameters)
    rows, inclusion = importance_sample(errors, parameters.get("seed", 0))
    if len(rows) < len(x):
        noisier = float(np.average(1 / inclusion, weights=errors[rows] ** 2 / inclusion))
        min_feature_gain *= noisier
        parameters["min_gain_to_split"] = parameters.get("min_gain_to_split", 0) * noisier
        weight = (1 if weight is None else weight[rows]) / inclusion
    x = x[rows]
    target = target[rows]
    fold = fold[rows]
    parameters = lightgbm_parameters(len(x)) | parameters
    is_category = np.isin(np.arange(x.shape[1]), np.flatnonzero(categorical))

    def dataset(columns: Indices) -> lightgbm.Dataset:
        categories = np.flatnonzero(is_category[columns]).tolist()
        return lightgbm.Dataset(
            x[:, columns], target, weight=weight, categorical_feature=categories, params=parameters
        )

    every = np.arange(x.shape[1])
    whole = dataset(every).construct()

    def start(k: int) -> tuple[lightgbm.Booster, Indices]:
        inside, outside = (np.flatnonzero(rows).tolist() for rows in (fold != k, fold == k))
        columns = every
        if min_feature_gain:
            gains = _pilot(whole.subset(inside), parameters, min_feature_gain)
            # LightGBM needs a column even where none is of use.
            columns = every[(gains > 0) | (every >= len(every) - free) | (every == gains.argmax())]
        data = whole if len(columns) == len(every) else dataset(columns)
        booster = lightgbm.Booster(parameters, data.subset(inside))
        return booster.add_valid(data.subset(outside), "held out"), columns

    with ThreadPoolExecutor(SIDE_BY_SIDE, initializer=_silence_thread) as pool:
        boosters, chosen = zip(*pool.map(start, range(fold.max() + 1)), strict=True)
        return Forest(boosters, chosen, len(every), _boost(boosters, most_rounds, pool))


def _silence_thread() -> None:
    """LightGBM's log level is each thread's own, and only a call with parameters sets it."""
    lightgbm.Dataset(np.zeros((1, 1)), params={"verbose": -1}).construct()


def _errors(target: Floats | Integers, weight: Floats | None, classes: bool) -> Floats:
    """How far each row is from the best constant prediction."""
    if classes:
        labels = target.astype(np.int64)
        misses = 1 - (np.bincount(labels) / len(labels))[labels]
    else:
        misses = target - np.average(target, weights=weight)
    return misses if weight is None else misses * weight


def _pilot(data: lightgbm.Dataset, parameters: dict[str, Any], min_gain: float) -> Floats:
    """[columns]: each one's gain in a short fit whose every split must gain `min_gain`."""
    strict = {
        "min_gain_to_split": min_gain,
        "learning_rate": 0.3,
        "extra_trees": False,
        "feature_fraction": 1.0,
    }
    booster = lightgbm.Booster(parameters | strict, data)
    for _ in range(PILOT_ROUNDS):
        if booster.update():  # No split is left that gains enough.
            break
    return np.asarray(booster.feature_importance("gain"), np.float64)


def _boost(boosters: Sequence[lightgbm.Booster], most_rounds: int, pool: Executor) -> list[int]:
    """Grow them side by side. For each, return the round at which the others' loss was lowest."""

    def grow(booster: lightgbm.Booster) -> float:
        booster.update()
        return booster.eval_valid()[0][2]

    losses = [list(pool.map(grow, boosters))]
    while len(losses) < most_rounds and len(losses) - np.sum(losses, 1).argmin() <= PATIENCE:
        losses.append(list(pool.map(grow, boosters)))
    for booster in boosters:
        booster.free_dataset()
    others = np.sum(losses, 1, keepdims=True) - losses
    return (1 + others.argmin(0)).tolist()


@dataclass(frozen=True)
class OutcomeForest:
    """Trees that predict the outcome from the features and the arm (an S-learner)."""

    forest: Forest
    arms: int
    centre: float
    spread: float

    @classmethod
    def fit(
        cls,
        x: Rows,
        categorical: Sequence[bool],
        arm: Integers,
        y: Floats,
        fold: Integers,
        seed: int,
        weight: Floats | None = None,
    ) -> Self:
        binary = np.isin(y, (0, 1)).all()
        arms = int(arm.max()) + 1
        centre, spread = (0.0, 1.0) if binary else (float(y.mean()), float(y.std()))
        # A flag for each arm, control too, so that one split can set apart all who got an offer.
        wide = Widened(x, np.eye(arms, dtype=bool)[arm])
        target = (y - centre) / spread
        min_gain = min_feature_gain(x.shape[1])

        def grown(noise: float) -> Forest:
            return cross_fit(
                wide,
                target,
                fold,
                categorical=categorical,
                weight=weight,
                min_feature_gain=min_gain * noise,
                free=arms,
                seed=seed,
                objective="binary" if binary else "l2",
                extra_trees=True,
                learning_rate=0.2,
            )

        forest = grown(1.0 if binary else 0.0)
        # A squared error's gains are in units of the noise, which this first fit gives.
        if not binary:
            forest = grown(float(np.mean((target - forest.out_of_fold(wide, fold)) ** 2)))
        return cls(forest, arms, centre, spread)

    def predict(self, fold: int, x: Matrix) -> Floats:
        """[rows, 1 + arms], from the trees that never saw `fold`."""
        wide = np.pad(x, ((0, 0), (0, self.arms)))
        by_arm = []
        for flags in np.eye(self.arms):
            wide[:, -self.arms :] = flags
            by_arm.append(self.forest.predict(fold, wide))
        return self.centre + self.spread * np.column_stack(by_arm)

    def out_of_fold(self, x: Rows, fold: Integers) -> Floats:
        return each_fold(self.predict, x, fold)
