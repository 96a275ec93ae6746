"""Who was likely to get each arm, and to buy anyway: cross-fitted, on every confounder."""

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
    arm: Integers
    y: Floats
    propensity: Floats
    """[rows, 1 + arms]"""
    chance: Floats
    """[rows]: the probability of the arm received; the logged one, where there is one."""
    expected: Floats
    """[rows, 1 + arms]"""
    randomised: bool
    forest: OutcomeForest
    possible: Flags
    """[rows, arms]: the row could have got the arm, and could have got control."""

    def evidence(self, unit: Integers | None) -> DoublyRobustScores:
        return DoublyRobustScores(
            self.arm, self.y, self.chance, self.expected, self.randomised, unit, self.possible
        )

    @cached_property
    def correction(self) -> Floats:
        """Weights under which the arms were given out by `propensity`.

        1 unless chances are logged.
        """
        return (self.propensity[np.arange(len(self.arm)), self.arm] / self.chance).clip(0.1, 10)

    @cached_property
    def lottery(self) -> Floats:
        """[rows, 1 + arms]: the part of the treatment that nothing predicts."""
        return np.eye(self.propensity.shape[1])[self.arm] - self.propensity

    @cached_property
    def outcome_residual(self) -> Floats:
        """[rows]: the part of the outcome that nothing but the lottery predicts."""
        return self.y - (self.propensity * self.expected).sum(1)

    @cached_property
    def overlap(self) -> Floats:
        """Weights that make the arms alike in every confounder (Li, Morgan and Zaslavsky, 2018)."""
        control, treated = self.propensity[:, 0], self.propensity[:, 1:].max(1)
        weights = (control * treated / (control + treated) / self.chance).clip(max=10)
        return weights / weights.mean()

    def contrast(self, arm: int) -> tuple[Floats, Floats]:
        """Noisy effects of one arm, and weights: their weighted squared error is the R-loss."""
        pair = self.propensity[:, [0, arm]]
        share = (pair[:, 1] / pair.sum(1).clip(1e-12)).clip(1e-3, 1 - 1e-3)
        lottery = (self.arm == arm) - share
        outcome_residual = (
            self.y - (1 - share) * self.expected[:, 0] - share * self.expected[:, arm]
        )
        return outcome_residual / lottery, lottery**2 * np.isin(
            self.arm, (0, arm)
        ) * self.correction


def fit_nuisance(log: Log, propensity: Propensity, fold: Integers, seed: int) -> Nuisance:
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
        forest=forest,
        possible=propensity.possible(log.arm),
    )
