"""What a log says of each arm's effect on each of its rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from idum.arrays import Flags, Floats, Integers
from idum.metrics.intervals import Mean


@dataclass(frozen=True)
class DoublyRobustScores:
    """Augmented inverse propensity weighting (Robins, Rotnitzky and Zhao, 1994).

    A row's score for arm a is expected[a] + (arm == a) * (y - expected[a]) / chance. Its score for
    an arm less that for control is a noisy but unbiased estimate of the arm's effect on that row,
    so the mean over any group chosen by its features estimates the effect on that group.
    """

    arm: Integers
    """[rows]: the arm received. Control is 0."""
    y: Floats
    chance: Floats
    """[rows]: the probability of the arm received."""
    expected: Floats
    """[rows, 1 + arms]: the outcome expected under each arm, by a model that never saw the row."""
    randomised: bool
    unit: Integers | None = None
    """[rows]: a code for each cluster, or for each user where some have several rows."""
    comparable: Flags | None = None
    """`possible`, unless every row is evidence of every arm."""
    propensity: Floats | None = None
    """[rows, 1 + arms]: every arm's chance. `overlap_weights` needs it."""

    @cached_property
    def possible(self) -> Flags:
        """[rows, arms]: the row had a chance of the arm and of control, so it is evidence of it."""
        if self.comparable is None:
            return np.ones((len(self.y), self.expected.shape[1] - 1), bool)
        return self.comparable

    def negated(self) -> Self:
        """For an outcome that should fall. A yes/no outcome stays one, with yes and no swapped."""
        top = float(np.isin(self.y, (0, 1)).all())
        return replace(self, y=top - self.y, expected=top - self.expected)

    @cached_property
    def outcomes(self) -> Floats:
        """[rows, 1 + arms]: doubly robust scores, unbiased if `chance` or `expected` is right."""
        rows = np.arange(len(self.y))
        scores = self.expected.copy()
        scores[rows, self.arm] += (self.y - scores[rows, self.arm]) / self.chance
        return scores

    @cached_property
    def effects(self) -> Floats:
        """[rows, arms]. 0 where the row is no evidence."""
        return (self.outcomes[:, 1:] - self.outcomes[:, :1]) * self.possible

    def mean(self, values: Floats, among: Flags | slice = slice(None)) -> Mean:
        """`values` has one for every row of the log."""
        return self.mean_of(values[among], among)

    def mean_of(self, values: Floats, rows: Flags | slice) -> Mean:
        """`values` has one for each of those rows."""
        return Mean(values, None if self.unit is None else self.unit[rows])

    def overlap_weights(self, arm: int) -> Floats:
        """[rows]: p0 * p / (p0 + p), which is one over the variance of the row's score.

        They give the most precise weighted average effect (Crump, Hotz, Imbens and Mitnik, 2006).
        """
        if self.propensity is None:
            return np.ones(len(self.y))
        control, treated = self.propensity[:, [0, arm + 1]].T
        return control * treated / (control + treated + 1e-12)

    def average_effect(
        self, arm: int, among: Flags | slice = slice(None), weights: Floats | None = None
    ) -> Mean:
        """For one arm (0 is the first), with `weights` [rows] if they are given.

        A small group that missed the rare big spenders has both a low mean and a low spread, and
        would look sure of a false gain. So the spread of both groups together sets a floor.
        """
        counted = np.zeros(len(self.y), bool)
        counted[among] = True
        among = counted & self.possible[:, arm]
        effects = self.effects[among, arm]
        pair = np.isin(self.arm[among], (0, arm + 1))
        if not pair.any():
            return self.mean_of(effects, among)
        relative = np.ones(len(effects))
        if weights is not None:
            relative = weights[among] / weights[among].mean()
            estimate = relative @ effects / len(effects)
            effects = estimate + relative * (effects - estimate)
        missed = (self.y - self.expected[np.arange(len(self.y)), self.arm])[among][pair]
        leverage = (relative / self.chance[among])[pair]
        error = np.sqrt(np.mean(missed**2) * (leverage @ leverage)) / len(pair)
        return replace(self.mean_of(effects, among), least_error=float(error))
