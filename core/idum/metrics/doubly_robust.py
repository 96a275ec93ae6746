"""What a log says of each arm's effect on each of its rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from idum.arrays import Flags, Floats, Integers
from idum.metrics.intervals import Mean
from idum.metrics.ranking import Ranking

STRATA = 20
LEAST_EVIDENCE = 0.1
"""A stratum with less than this part of the usual evidence counts for fewer users than it has."""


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
    relevance: Floats | None = None
    """[rows]: in a log that joins several, how far each row still shows today's effect."""
    inclusion: Floats | None = None
    """[rows]: where rows were thinned, the share of such users that was kept."""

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

    def mean_of(self, values: Floats, rows: Flags | slice, weights: Floats | None = None) -> Mean:
        """`values` has one for each of those rows, and `weights` one for every row of the log."""
        if weights is not None and weights[rows].any():
            relative = weights[rows] / weights[rows].mean()
            estimate = relative @ values / len(values)
            values = estimate + relative * (values - estimate)
        return Mean(values, None if self.unit is None else self.unit[rows])

    def overlap_weights(self, arm: int) -> Floats:
        """[rows]: p0 * p / (p0 + p), which is one over the variance of the row's score.

        They give the most precise weighted average effect (Crump, Hotz, Imbens and Mitnik, 2006).
        """
        if self.propensity is None:
            return np.ones(len(self.y))
        control, treated = self.propensity[:, [0, arm + 1]].T
        return control * treated / (control + treated + 1e-12)

    def pooling_weights(self, arm: Integers | int, score: Floats) -> Floats | None:
        """[rows]: weights under which joined logs describe all users. None for a single log.

        One log may have tried `arm` on everyone, and the next on its best users. So users are put
        in strata by `score` and arm; a stratum counts for as many users as it has; and within it a
        row counts by its precision. A row that has lost relevance takes its weight with it.
        """
        if self.relevance is None:
            return None
        rows = np.arange(len(self.y))
        precision = np.column_stack(
            [self.overlap_weights(each) * usable for each, usable in enumerate(self.possible.T)]
        )[rows, arm]
        users = np.ones(len(rows)) if self.inclusion is None else 1 / self.inclusion
        stratum = (Ranking.by(score, users).middle * STRATA).astype(np.int64) + STRATA * arm
        for_each_user = (
            np.bincount(stratum, precision)[stratum] / np.bincount(stratum, users)[stratum]
        )
        least = LEAST_EVIDENCE * precision.sum() / users.sum() + 1e-300
        return self.relevance * precision / np.maximum(for_each_user, least)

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
            relative = weights[among] / (weights[among].mean() or 1)
        missed = (self.y - self.expected[np.arange(len(self.y)), self.arm])[among][pair]
        leverage = (relative / self.chance[among])[pair]
        if self.relevance is not None:  # A faded row is as good as a noisier one.
            leverage /= np.sqrt(self.relevance[among][pair].clip(1e-9))
        error = np.sqrt(np.mean(missed**2) * (leverage @ leverage)) / len(pair)
        return replace(self.mean_of(effects, among, weights), least_error=float(error))
