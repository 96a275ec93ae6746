"""Each row's chance of each arm: the arms' shares in a randomised log, or else an estimate."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import chdtrc, log_softmax, softmax

from idum.arrays import Flags, Floats, Integers, Matrix
from idum.metrics.intervals import Mean
from idum_training.data.log import Log
from idum_training.data.rows import Rows, Widened, each_fold
from idum_training.nuisance.trees import cross_fit, min_feature_gain

RARE = 0.1
"""An arm is rare for a user whose chance of it is below this part of its overall share."""
NEGLIGIBLE = 0.015
"""An estimated chance that is rare, and below this too, counts as no chance."""
TARGETED_SCORE = 2.0
"""A model must beat the arms' shares on held-out rows by this many standard errors."""
PERIOD_ROWS = 50
REGRESSION_ROWS = 60_000
MULTIPLIED_COLUMNS = 3
RIDGE = 0.01


@dataclass(frozen=True)
class Propensity:
    """Each row's chance of each arm, and whether a model estimated it from the features."""

    by_arm: Floats
    """[rows, 1 + arms], control first."""
    estimated: bool = False
    drivers: tuple[int, ...] = ()
    """For an estimate: the columns that tell most about the arm, the strongest first."""

    def rare(self, arm: Integers) -> Flags:
        """[rows, 1 + arms]: the chance is far below the arm's share of `arm`, the arms received."""
        return self.by_arm < RARE * np.bincount(arm) / len(arm)

    def possible(self, arm: Integers) -> Flags:
        """[rows, arms]: the row could have got the arm, and could have got control."""
        none = self.rare(arm) & (self.by_arm < NEGLIGIBLE) if self.estimated else self.by_arm == 0
        return ~none[:, 1:] & ~none[:, :1]


def arm_shares(log: Log) -> Floats:
    """[rows, 1 + arms]: each arm's share of the log, which is its chance if randomised.

    Where a chi-squared test shows that the shares differ between environments, they are those of
    the row's own. An arm that an environment never tried has no chance there.
    """
    shares = log.arms.sizes / len(log.y)
    if log.environments is not None:
        stratum = log.environments.exact.astype(np.int64)
        if len(stratum) < PERIOD_ROWS * (stratum.max() + 1):
            stratum = log.environments.group
        counts = np.zeros((stratum.max() + 1, len(shares)))
        np.add.at(counts, (stratum, log.arm), 1)
        expected = counts.sum(1, keepdims=True) * shares
        freedom = (len(counts) - 1) * (len(shares) - 1)
        if freedom and chdtrc(freedom, ((counts - expected) ** 2 / expected).sum()) < 0.01:
            return (counts / counts.sum(1, keepdims=True))[stratum]
    return np.tile(shares, (len(log.y), 1))


def estimate_propensity(
    log: Log, x: Rows, categorical: Sequence[bool], fold: Integers, seed: int
) -> Propensity:
    """Cross-fit the propensity on the columns `x`. Use the arms' shares if no model beats them.

    Boosted trees come first. A logistic regression on their answer and on the numbers then adds
    what trees draw badly: a score made of many features, and the sharp edge of a rule.
    """
    shares = arm_shares(log)

    def gain(fitted: Floats) -> Floats:
        got = np.arange(len(fold)), log.arm
        return np.log(fitted[got].clip(1e-6) / shares[got])

    fitted, gains = _by_trees(x, categorical, log.arm, fold, seed)
    drivers = [j for j in np.argsort(-gains, kind="stable").tolist() if gains[j] > gains.max() / 20]
    regressed = _by_regression(x, categorical, drivers, log.arm, fold, (shares, fitted))
    masked = [each.clip(1e-9) * (shares > 0) for each in (fitted, regressed)]
    best = max((each / each.sum(1, keepdims=True) for each in masked), key=lambda p: gain(p).mean())
    improvement = Mean(gain(best), log.unit)
    if improvement.values.mean() <= TARGETED_SCORE * improvement.standard_error():
        return Propensity(shares)
    return Propensity(best, estimated=True, drivers=tuple(drivers))


def _by_trees(
    x: Rows, categorical: Sequence[bool], arm: Integers, fold: Integers, seed: int
) -> tuple[Floats, Floats]:
    """Held-out chances, and what the trees gained from each column."""
    classes = int(arm.max()) + 1
    objective: dict[str, Any] = {"objective": "binary"}
    if classes > 2:
        objective = {"objective": "multiclass", "num_class": classes}
    forest = cross_fit(
        x,
        arm,
        fold,
        categorical=categorical,
        seed=seed,
        learning_rate=0.2,
        min_feature_gain=min_feature_gain(x.shape[1]) * 0.75,
        # A rule has exact thresholds, and may join any of its columns.
        max_bin=255,
        feature_fraction=1.0,
        lambda_l2=1.0,
        **objective,
    )
    fitted = forest.out_of_fold(x, fold)
    by_arm = fitted if fitted.ndim == 2 else np.column_stack([1 - fitted, fitted])
    return by_arm, forest.gains().sum(0)


def _by_regression(
    x: Rows,
    categorical: Sequence[bool],
    drivers: Sequence[int],
    arm: Integers,
    fold: Integers,
    others: Sequence[Floats],
) -> Floats:
    """Held-out chances from a multinomial logit on the numbers, on the products of the
    leading `drivers`, and on `others`' log odds.
    """
    odds = [np.log(each[:, 1:].clip(1e-4) / each[:, :1].clip(1e-4)) for each in others]
    wide = Widened(x, np.hstack(odds))
    numeric = ~np.isin(np.arange(wide.shape[1]), np.flatnonzero(categorical))
    sample = np.arange(len(arm))[:: 1 + len(arm) // REGRESSION_ROWS]
    numbers = np.ma.masked_invalid(wide[sample][:, numeric].astype(np.float64))
    centre = numbers.mean(0).filled(0)
    spread = numbers.std(0).filled(0) + 1e-6 * np.abs(centre) + 1e-12
    spread[x.shape[1] - wide.shape[1] :] = 1  # Blown up, flat odds would only tell the fold.
    leading = [int(numeric[:j].sum()) for j in drivers if numeric[j]][:MULTIPLIED_COLUMNS]
    pairs = list(combinations_with_replacement(leading, 2))

    def design(rows: Matrix) -> Matrix:
        scaled = np.nan_to_num((rows[:, numeric] - centre) / spread).clip(-8, 8)
        products = [scaled[:, i] * scaled[:, j] for i, j in pairs]
        return np.column_stack([scaled, *products, np.ones(len(rows))]).astype(np.float32)

    z = design(wide[sample])
    got = np.eye(arm.max() + 1, dtype=np.float32)[arm[sample]]
    weights = [_logit(z[fold[sample] != k], got[fold[sample] != k]) for k in range(fold.max() + 1)]
    return each_fold(lambda k, rows: softmax(design(rows) @ weights[k], 1), wide, fold)


def _logit(z: Matrix, got: Matrix) -> Floats:
    """[columns, classes]: the coefficients that maximise the likelihood, less a light ridge."""
    shape = z.shape[1], got.shape[1]

    def loss(flat: Floats) -> tuple[float, Floats]:
        logs = log_softmax((z @ flat.reshape(shape).astype(np.float32)).T.copy(), 0)
        slope = ((np.exp(logs) - got.T) @ z).T.ravel() + RIDGE * flat
        value = -(logs * got.T).sum(dtype=np.float64) + RIDGE * flat @ flat / 2
        return value / len(z), slope / len(z)

    start = np.zeros(shape).ravel()
    found = minimize(
        loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 100, "ftol": 1e-7}
    )
    return found.x.reshape(shape)
