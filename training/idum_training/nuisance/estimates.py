"""The propensity and the expected outcome of each row, cross-fitted on every confounder."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from idum.arrays import Flags, Floats, Integers
from idum.metrics.doubly_robust import DoublyRobustScores
from idum_training.data.log import Log
from idum_training.nuisance.propensity import Propensity
from idum_training.nuisance.trees import OutcomeForest

FLOOR = 0.03
"""An estimated chance is held above this part of the arm's share, so no row weighs too much."""


@dataclass(frozen=True)
class Nuisance:
    """The out-of-fold estimates e(x) and mu(x), and the residuals and weights made from them."""

    arm: Integers
    y: Floats
    propensity: Floats
    """[rows, 1 + arms]"""
    chance: Floats
    """[rows]: the probability of the arm received; the logged one, where there is one."""
    expected: Floats
    """[rows, 1 + arms]"""
    randomised: bool
    possible: Flags
    """[rows, arms]: the row could have got the arm, and could have got control."""

    def dr_scores(self, unit: Integers | None) -> DoublyRobustScores:
        """Doubly robust (AIPW) scores. `unit` [rows] marks the rows that are not independent."""
        return DoublyRobustScores(
            self.arm,
            self.y,
            self.chance,
            self.expected,
            self.randomised,
            unit,
            self.possible,
            self.propensity,
        )

    @cached_property
    def correction(self) -> Floats:
        """[rows]: importance weights, the estimated chance of the arm received over `chance`.

        Under them the arms were given out by `propensity`, as the R-loss assumes. They differ from
        1 only where chances are logged, or where an estimate is below its floor.
        """
        return (self.propensity[np.arange(len(self.arm)), self.arm] / self.chance).clip(0.1, 10)

    @cached_property
    def treatment_residual(self) -> Floats:
        """[rows, 1 + arms]: t - e(x), the one-hot arm received less the propensity."""
        return np.eye(self.propensity.shape[1])[self.arm] - self.propensity

    @cached_property
    def outcome_residual(self) -> Floats:
        """[rows]: y - m(x), where m is the arms' expected outcomes, weighted by propensity."""
        return self.y - (self.propensity * self.expected).sum(1)

    @cached_property
    def overlap(self) -> Floats:
        """[rows]: overlap weights, which balance the arms (Li, Morgan and Zaslavsky, 2018)."""
        control, treated = self.propensity[:, 0], self.propensity[:, 1:].max(1)
        weights = (control * treated / (control + treated) / self.chance).clip(max=10)
        return weights / weights.mean()


def fit_nuisance(log: Log, propensity: Propensity, fold: Integers, seed: int) -> Nuisance:
    """Cross-fit the outcome's trees, and join them to the propensity."""
    x, categorical = log.confounders
    shares = log.arms.sizes / len(x)
    floor = FLOOR * shares * propensity.estimated
    chance = np.maximum(propensity.by_arm, floor)[np.arange(len(x)), log.arm]
    if log.logged is not None:
        chance = log.logged.received
    forest = OutcomeForest.fit(x, categorical, log.arm, log.y, fold, seed)
    return Nuisance(
        arm=log.arm,
        y=log.y,
        propensity=propensity.by_arm,
        chance=chance,
        expected=forest.out_of_fold(x, fold),
        randomised=all(np.ptp(chance[log.arm == arm]) == 0 for arm in range(len(shares))),
        possible=propensity.possible(log.arm),
    )
