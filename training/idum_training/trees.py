"""Boosted trees, cross-fitted: one model for each fold, all stopped at the same round."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import lightgbm
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Forest:
    boosters: list[lightgbm.Booster]
    rounds: int

    def predict(self, fold: int, x: NDArray[np.float32]) -> Floats:
        """From the model that never saw `fold`."""
        return np.asarray(self.boosters[fold].predict(x, num_iteration=self.rounds))

    def out_of_fold(self, x: NDArray[np.float32], fold: Integers) -> Floats:
        return each_fold(self.predict, x, fold)

    def gains(self) -> Floats:
        """[folds, columns]: how much that fold's trees gained by splitting on the column."""
        return np.array(
            [booster.feature_importance("gain", self.rounds) for booster in self.boosters]
        )


def entry_fee(columns: int) -> float:
    """About the best gain that one of so many columns of pure noise reaches, in chi-squared units."""
    return 10 + 2 * math.log(columns)


def cross_fit(
    x: NDArray[np.float32],
    target: Floats | Integers,
    fold: Integers,
    *,
    categorical: Sequence[bool] = (),
    weight: Floats | None = None,
    most_rounds: int = 600,
    patience: int = 15,
    entry_fee: float | Floats = 0.0,
    **parameters: Any,
) -> Forest:
    """`parameters` are LightGBM's, laid over cautious defaults.

    `entry_fee` is the gain that a column's first split must bring, which keeps noise out.
    """
    if np.any(entry_fee):
        parameters["cegb_penalty_feature_coupled"] = np.broadcast_to(entry_fee, x.shape[1]).tolist()
    parameters = {
        "objective": "l2",
        "learning_rate": 0.1,
        "num_leaves": 8,
        "min_data_in_leaf": int(np.clip(len(x) / 300, 5, 200)),
        "feature_fraction": 0.7,
        "lambda_l2": 5.0,
        "max_bin": 63,
        "deterministic": True,
        "force_col_wise": True,
        "feature_pre_filter": False,
        "verbose": -1,
        **parameters,
    }
    data = lightgbm.Dataset(
        x, target, weight=weight, categorical_feature=np.flatnonzero(categorical).tolist()
    )
    splits = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(fold.max() + 1)]
    stop = lightgbm.early_stopping(patience, verbose=False)
    result = lightgbm.cv(
        parameters, data, most_rounds, splits, callbacks=[stop], return_cvbooster=True
    )
    fitted: Any = result["cvbooster"]
    return Forest(fitted.boosters, fitted.best_iteration)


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
        x: NDArray[np.float32],
        categorical: Sequence[bool],
        arm: Integers,
        y: Floats,
        fold: Integers,
        seed: int,
        weight: Floats | None = None,
    ) -> Self:
        binary, arms = np.isin(y, (0, 1)).all(), int(arm.max()) + 1
        centre, spread = (0.0, 1.0) if binary else (float(y.mean()), float(y.std()))
        wide, target = _with_arm(x, arm, arms), (y - centre) / spread

        def grown(noise: float) -> Forest:
            return cross_fit(
                wide,
                target,
                fold,
                categorical=categorical,
                weight=weight,
                entry_fee=np.append(
                    np.full(x.shape[1], entry_fee(x.shape[1]) * noise), np.zeros(arms)
                ),
                seed=seed,
                objective="binary" if binary else "l2",
                extra_trees=True,
                learning_rate=0.2,
            )

        forest = grown(1.0 if binary else 0.0)
        if (
            not binary
        ):  # A squared error's gains are in units of the noise, which this first fit gives.
            forest = grown(float(np.mean((target - forest.out_of_fold(wide, fold)) ** 2)))
        return cls(forest, arms, centre, spread)

    def predict(self, fold: int, x: NDArray[np.float32]) -> Floats:
        """[rows, 1 + arms], from the trees that never saw `fold`."""
        by_arm = [
            self.forest.predict(fold, _with_arm(x, np.full(len(x), arm), self.arms))
            for arm in range(self.arms)
        ]
        return self.centre + self.spread * np.column_stack(by_arm)

    def out_of_fold(self, x: NDArray[np.float32], fold: Integers) -> Floats:
        return each_fold(self.predict, x, fold)


def _with_arm(x: NDArray[np.float32], arm: Integers, arms: int) -> NDArray[np.float32]:
    """A flag for each arm, control too, so that one split can set apart all who got an offer."""
    return np.hstack([x, np.eye(arms, dtype=np.float32)[arm]])


def each_fold(
    predict: Callable[[int, NDArray[np.float32]], Floats], x: NDArray[np.float32], fold: Integers
) -> Floats:
    parts = np.concatenate([predict(k, x[fold == k]) for k in range(fold.max() + 1)])
    result = np.empty_like(parts)
    result[np.argsort(fold, kind="stable")] = parts
    return result
