"""A problem as the peers read it, and the LightGBM models that several of them are built on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from lightgbm import LGBMClassifier, LGBMModel
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from benchmarks.quality.problem import Problem
from idum.arrays import Floats


@dataclass(frozen=True)
class Users:
    table: pl.DataFrame
    """The features as they are, for a peer that reads categories itself."""
    x: Floats
    """[users, columns]: categories one-hot, and gaps filled."""


Predictor = Callable[[Users], Floats]
"""Each user's predicted uplift."""


class EncodedProblem:
    """What the peers share on one problem: its encoding and a cross-fitted propensity.

    The environment reaches them as a confounder (the propensity's input, the forest's `W`).
    On a randomised set they are told the true, constant propensity.
    """

    def __init__(self, problem: Problem, seed: int) -> None:
        self.seed = seed
        self.randomised = problem.randomised
        tables = [t.select(problem.features) for t in (problem.train, *problem.tests.values())]
        every = pl.concat(tables).to_dummies(pl.selectors.string()).cast(pl.Float64)
        # The libraries refuse NaN. Below the column's range, trees can still split a gap off.
        filled = every.with_columns(pl.all().fill_null(pl.all().min() - 1))
        arrays = np.split(filled.to_numpy(), np.cumsum([len(t) for t in tables])[:-1])
        self.log, *tests = map(Users, tables, arrays, strict=True)
        self.tests = dict(zip(problem.tests, tests, strict=True))
        self.t = problem.train["t"].to_numpy()
        self.y = problem.train["y"].to_numpy()
        self.w = (
            problem.train.select(problem.environment).to_numpy() if problem.environment else None
        )
        self.binary = set(np.unique(self.y)) <= {0, 1}
        self.leaf = int(np.clip(len(self.y) / 300, 10, 200))

    def trees(self, kind: type[LGBMModel], trees: int = 250, leaves: int = 15) -> LGBMModel:
        return kind(
            n_estimators=trees,
            num_leaves=leaves,
            learning_rate=0.03,
            min_child_samples=self.leaf,
            subsample=0.8,
            subsample_freq=1,
            colsample_bytree=0.8,
            reg_lambda=5.0,
            random_state=self.seed,
            verbose=-1,
        )

    @cached_property
    def propensity(self) -> tuple[Floats, Callable[[Floats], Floats]]:
        """Out of fold for the log, and a function of new users' `x`."""
        if self.randomised:
            return np.full(len(self.t), self.t.mean()), lambda x: np.full(len(x), self.t.mean())
        model = self.trees(LGBMClassifier, 150, 8)
        known = self.log.x if self.w is None else np.hstack([self.log.x, self.w])
        folds = StratifiedKFold(3, shuffle=True, random_state=self.seed)
        fitted = cross_val_predict(model, known, self.t, cv=folds, method="predict_proba")[:, 1]
        model.fit(self.log.x, self.t)
        return fitted.clip(0.02, 0.98), lambda x: model.predict_proba(x)[:, 1].clip(0.02, 0.98)
