"""causalml's five meta-learners on regularised LightGBM, and EconML's causal forest."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from causalml.inference import meta
from econml.dml import CausalForestDML
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from benchmarks.quality.problem import Problem
from idum.arrays import Floats

Predictor = Callable[[Floats], Floats]


class Peers:
    """The peers on one problem. They share its encoding and a cross-fitted propensity.

    The environment reaches them as a confounder (the propensity's input, the forest's `W`).
    On a randomised set they are told the true, constant propensity.
    """

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem = problem
        self.seed = seed
        tables = [problem.train, *problem.tests.values()]
        every = pl.concat([table.select(problem.features) for table in tables])
        every = every.to_dummies(pl.selectors.string()).cast(pl.Float64)
        # The libraries refuse NaN. Below the column's range, trees can still split a gap off.
        filled = every.with_columns(pl.all().fill_null(pl.all().min() - 1))
        self.x, *tests = np.split(filled.to_numpy(), np.cumsum([len(t) for t in tables])[:-1])
        self.tests = dict(zip(problem.tests, tests, strict=True))
        self.t = problem.train["t"].to_numpy()
        self.y = problem.train["y"].to_numpy()
        self.w = (
            problem.train.select(problem.environment).to_numpy() if problem.environment else None
        )
        self.binary = set(np.unique(self.y)) <= {0, 1}
        self.leaf = int(np.clip(len(self.y) / 300, 10, 200))

    def predict(self, peer: str) -> dict[str, Floats]:
        predictor = self._forest() if peer == "econml-forest" else self._meta(peer.split("-")[1])
        return {name: np.ravel(predictor(x)) for name, x in self.tests.items()}

    def _trees(self, kind: Any, trees: int = 250, leaves: int = 15) -> Any:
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

    def _outcome(self) -> Any:
        return self._trees(LGBMClassifier if self.binary else LGBMRegressor)

    def _effect(self) -> Any:
        """Pseudo-effects of a yes/no outcome are mostly noise, so their model is smaller."""
        return self._trees(LGBMRegressor, 100, 8) if self.binary else self._trees(LGBMRegressor)

    @cached_property
    def _propensity(self) -> tuple[Floats, Predictor]:
        """Out of fold for the log, and a function for new users."""
        if self.problem.randomised:
            return np.full(len(self.t), self.t.mean()), lambda x: np.full(len(x), self.t.mean())
        model = self._trees(LGBMClassifier, 150, 8)
        known = self.x if self.w is None else np.hstack([self.x, self.w])
        folds = StratifiedKFold(3, shuffle=True, random_state=self.seed)
        fitted = cross_val_predict(model, known, self.t, cv=folds, method="predict_proba")[:, 1]
        model.fit(self.x, self.t)
        return fitted.clip(0.02, 0.98), lambda x: model.predict_proba(x)[:, 1].clip(0.02, 0.98)

    def _meta(self, letter: str) -> Predictor:
        if letter in "st":
            kind = "Classifier" if self.binary else "Regressor"
            learner = getattr(meta, f"Base{letter.upper()}{kind}")(self._outcome())
            learner.fit(self.x, self.t, self.y)
            return lambda x: learner.predict(x)
        propensity, for_new_users = self._propensity
        if letter == "x":
            if self.binary:
                learner = meta.BaseXClassifier(
                    outcome_learner=self._outcome(), effect_learner=self._effect()
                )
            else:
                learner = meta.BaseXRegressor(self._outcome())
            learner.fit(self.x, self.t, self.y, p=propensity)
            return lambda x: learner.predict(x, p=for_new_users(x))
        if letter == "r":
            learner = (meta.BaseRClassifier if self.binary else meta.BaseRRegressor)(
                outcome_learner=self._outcome(),
                effect_learner=self._effect(),
                random_state=self.seed,
            )
            learner.fit(self.x, self.t, self.y, p=propensity, verbose=False)
        else:
            learner = meta.BaseDRRegressor(
                learner=self._trees(LGBMRegressor), treatment_effect_learner=self._effect()
            )
            learner.fit(self.x, self.t, self.y, p=propensity, seed=self.seed)
        return lambda x: learner.predict(x)

    def _forest(self) -> Predictor:
        forest = CausalForestDML(
            model_y=self._trees(LGBMRegressor),
            model_t=self._trees(LGBMClassifier, 150, 8),
            discrete_treatment=True,
            min_samples_leaf=max(5, self.leaf // 2),
            random_state=self.seed,
        )
        forest.fit(self.y, self.t, X=self.x, W=self.w)
        return lambda x: forest.effect(x)
