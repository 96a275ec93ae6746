"""S- and T-learners on CatBoost, which reads categories and gaps itself."""

from collections.abc import Callable

import numpy as np
import polars as pl
from catboost import CatBoostClassifier, CatBoostRegressor, Pool
from joblib import cpu_count

from benchmarks.quality.peers.encoded import EncodedProblem, Predictor
from idum.arrays import Flags, Floats


def fit_s_learner(problem: EncodedProblem) -> Predictor:
    table = problem.log.table.with_columns(t=problem.t)
    outcome = _fit(problem, table, np.ones(len(table), bool))
    return lambda users: (
        outcome(users.table.with_columns(t=1)) - outcome(users.table.with_columns(t=0))
    )


def fit_t_learner(problem: EncodedProblem) -> Predictor:
    control, treated = (_fit(problem, problem.log.table, problem.t == arm) for arm in (0, 1))
    return lambda users: treated(users.table) - control(users.table)


def _pool(table: pl.DataFrame, y: Floats | None = None) -> Pool:
    text = pl.selectors.string()
    frame = table.with_columns(text.fill_null(""), (~text).cast(pl.Float32)).to_pandas()
    return Pool(frame, y, cat_features=table.select(text).columns)


def _fit(
    problem: EncodedProblem, table: pl.DataFrame, rows: Flags
) -> Callable[[pl.DataFrame], Floats]:
    """The expected outcome, with CatBoost's defaults and its own choice of learning rate.

    As its guide to tuning says, the overfitting detector picks the number of trees, here on a fifth
    of the rows. The model is then fitted again on all of them.
    """
    pool = _pool(table.filter(rows), problem.y[rows])
    held = np.random.default_rng(problem.seed).random(pool.num_row()) < 0.2
    kind = CatBoostClassifier if problem.binary else CatBoostRegressor
    options = {
        "random_seed": problem.seed,
        "thread_count": cpu_count(),
        "verbose": False,
        "allow_writing_files": False,
    }
    trial = kind(early_stopping_rounds=50, **options)
    trial.fit(pool.slice(np.flatnonzero(~held)), eval_set=pool.slice(np.flatnonzero(held)))
    model = kind(iterations=trial.tree_count_, learning_rate=trial.learning_rate_, **options)
    model.fit(pool)
    if problem.binary:
        return lambda users: model.predict_proba(_pool(users))[:, 1]
    return lambda users: model.predict(_pool(users))
