"""Judge predicted uplift against a log: every figure of `evaluate`, `compare` and the report."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import cast

import numpy as np

from idum.arrays import Flags, Floats, Integers
from idum.metrics.doubly_robust import DoublyRobustScores
from idum.metrics.intervals import Figure, Mean
from idum.metrics.joint_effect import joint_z
from idum.metrics.library_metrics import library_metrics
from idum.metrics.ranking import Ranking, average_and_stability
from idum.metrics.results import (
    ArmFigures,
    EnvironmentFigures,
    GroupFigures,
    OverlapEffect,
    Stability,
    Summary,
    Verdict,
)

DEPTHS = tuple(step / 10 for step in range(1, 11))
CALIBRATION_BINS = 10
MANY_ARMS = 3
UNEVEN_OVERLAP = 2.0
"""Overlap weights are used where they would cut an average effect's variance this many times."""
CROSS_FITTED_WIDENING = math.sqrt(2)
"""Folds that judge each other's models share their luck, which can double a figure's variance."""


@dataclass(frozen=True)
class _Queue:
    """The users in order of their best arm's uplift, and that arm's effect on each."""

    ranking: Ranking
    effects: Floats
    weights: Floats | None


@dataclass(frozen=True)
class Assessment:
    """Every figure is in outcomes for each user. `policy` is each user's best arm, if it helps."""

    evidence: DoublyRobustScores
    arms: Sequence[str]
    uplift: Floats
    supported: Flags
    cross_fitted: bool = False

    @cached_property
    def _offerable(self) -> Flags:
        return self.supported & self.evidence.possible

    def _queue(self, uplift: Floats) -> _Queue:
        # In joined logs, other rows stand in for one whose own log did not try its best arm.
        pooled = self.evidence.relevance is not None
        allowed = np.where(self.supported if pooled else self._offerable, uplift, 0)
        arm = allowed.argmax(1)
        best = allowed.max(1)
        effects = self.evidence.effects[np.arange(len(arm)), arm]
        weights = self.evidence.pooling_weights(arm, self.uplift.max(1))
        return _Queue(Ranking.by(best, weights), np.where(best > 0, effects, 0), weights)

    def _gain(self, queue: _Queue, served: Floats) -> Mean:
        """`served` [rows] is each user's chance of getting their best arm."""
        return self.evidence.mean_of(served * queue.effects, slice(None), queue.weights)

    @cached_property
    def _policy(self) -> _Queue:
        return self._queue(self.uplift)

    @cached_property
    def _weights(self) -> list[Floats | None]:
        """For each arm, the rows' weights in its figures."""
        return [self.evidence.pooling_weights(*each) for each in enumerate(self.uplift.T)]

    def _predicted(self, arm: int, among: Flags, weights: Floats | None) -> float:
        weights = None if weights is None else weights[among] + 1e-300
        return float(np.average(self.uplift[among, arm], weights=weights))

    @cached_property
    def _averages(self) -> list[Mean]:
        return [
            self.evidence.average_effect(arm, among, self._weights[arm])
            for arm, among in enumerate(self._offerable.T)
        ]

    def _overlap_weights(self, arm: int) -> Floats | None:
        """None where the rows measure the arm's effect about equally well."""
        weights = self.evidence.overlap_weights(arm)
        if self.evidence.relevance is not None:
            return weights * self.evidence.relevance
        used = weights[self._offerable[:, arm]]
        return weights if len(used) and used.mean() * (1 / used).mean() > UNEVEN_OVERLAP else None

    @cached_property
    def _sharpest(self) -> list[Mean]:
        """Each arm's most precise average: it decides whether the arm has shown an effect."""
        return [
            self.evidence.average_effect(arm, among, self._overlap_weights(arm))
            for arm, among in enumerate(self._offerable.T)
        ]

    def _overlap_effect(self, arm: int) -> OverlapEffect | None:
        weights = self._overlap_weights(arm)
        observed = self._sharpest[arm].interval()
        if weights is None or observed is None:
            return None
        predicted = self._predicted(arm, self._offerable[:, arm], weights)
        return {"predicted": predicted, "observed": observed}

    @cached_property
    def _same_offer(self) -> _Queue:
        """The best that can be done knowing only each arm's average effect, and who may get it."""
        return self._queue(np.array([_estimate(average) for average in self._averages]))

    @cached_property
    def advantage(self) -> Mean:
        """The policy's gain over the same offer at random, averaged over all depths."""
        ours, theirs = (
            self._gain(queue, 1 - queue.ranking.middle)
            for queue in (self._policy, self._same_offer)
        )
        return self._ranked(ours - theirs)

    @property
    def _many_arms(self) -> bool:
        """They are then tested together too, which takes half of the error."""
        return len(self.arms) >= MANY_ARMS

    @property
    def _help_together(self) -> bool:
        z = joint_z([average.interval() for average in self._sharpest], self.evidence.arm)
        return self._many_arms and z > NormalDist().inv_cdf(1 - 0.025 / 2)

    @cached_property
    def _directions(self) -> list[int]:
        """For each arm, 1 if it is shown to help and -1 to harm. The arms share a 5% error."""
        z = NormalDist().inv_cdf(1 - 0.025 / len(self.arms) / (1 + self._many_arms))
        intervals = [average.interval(z) for average in self._sharpest]
        return [(each["low"] > 0) - (each["high"] < 0) if each else 0 for each in intervals]

    @property
    def _ranks_an_arm_that_helps(self) -> bool:
        """This can show where `advantage` cannot: if the users' best arms were seldom tried."""
        z = NormalDist().inv_cdf(1 - 0.025 / len(self.arms))
        helpful = (arm for arm, direction in enumerate(self._directions) if direction > 0)
        areas = (self._area(arm).interval(z) for arm in helpful)
        return any(area is not None and area["low"] > 0 for area in areas)

    @cached_property
    def verdict(self) -> Verdict:
        advantage = self.advantage.interval()
        if (advantage is not None and advantage["low"] > 0) or self._ranks_an_arm_that_helps:
            return "target"
        return "same_offer" if 1 in self._directions or self._help_together else "no_effect"

    def _best_single_arm(self) -> str | None:
        """The arm with the largest average effect, of those shown to help if any is."""
        ranks = [
            (direction, _estimate(average))
            for direction, average in zip(self._directions, self._sharpest, strict=True)
        ]
        best = max(ranks)
        return self.arms[ranks.index(best)] if best[1] > 0 else None

    @cached_property
    def figures(self) -> dict[str, dict[str, Figure]]:
        """For each arm, the figures that depend on the model's ranking."""
        return {name: self._ranking_figures(arm) for arm, name in enumerate(self.arms)}

    def _ranking_figures(self, arm: int) -> dict[str, Figure]:
        among, ranking, effects = self._evidence_of(arm)
        weights = self._weights[arm]
        return {
            "area": self._area(arm),
            **{
                f"uplift_at_{percent}": self.evidence.mean_of(
                    ranking.within(percent / 100) * effects / (percent / 100), among, weights
                )
                for percent in (10, 30, 50)
            },
            **library_metrics(self.evidence, arm + 1, self.uplift[:, arm]),
        }

    def _area(self, arm: int) -> Mean:
        among, ranking, effects = self._evidence_of(arm)
        return self._ranked(self.evidence.mean_of(ranking.area(effects), among, self._weights[arm]))

    def _evidence_of(self, arm: int, among: Flags | bool = True) -> tuple[Flags, Ranking, Floats]:
        """The rows that could have got the arm; their order by its uplift; and its effects."""
        among = self.evidence.possible[:, arm] & among
        weights = self._weights[arm]
        ranking = Ranking.by(self.uplift[among, arm], None if weights is None else weights[among])
        return among, ranking, self.evidence.effects[among, arm]

    def _ranked(self, figure: Mean) -> Mean:
        return replace(figure, widening=CROSS_FITTED_WIDENING if self.cross_fitted else 1.0)

    def summary(self) -> Summary:
        policy = self._policy
        same = self._same_offer
        harmful = [arm for arm, sign in zip(self.arms, self._directions, strict=True) if sign < 0]
        return {
            "verdict": self.verdict,
            "rows": len(self.uplift),
            "randomised": self.evidence.randomised,
            "out_of_fold": self.cross_fitted,
            "best_single_arm": self._best_single_arm(),
            "lowers_outcome": harmful,
            "advantage": self.advantage.interval(),
            "gain": [
                {
                    "depth": depth,
                    "policy": self._gain(policy, policy.ranking.within(depth)).interval(),
                    "same_offer": _estimate(self._gain(same, same.ranking.within(depth))),
                }
                for depth in DEPTHS
            ],
            "arms": {name: self._arm(arm, name) for arm, name in enumerate(self.arms)},
        }

    def _arm(self, arm: int, name: str) -> ArmFigures:
        among, ranking, effects = self._evidence_of(arm)
        offerable = self._offerable[:, arm]
        weights = self._weights[arm]
        bins = np.full(len(among), -1)
        bins[among] = ranking.middle * CALIBRATION_BINS
        figures = {
            "average_effect": self._averages[arm].interval(),
            "mean_predicted": self._predicted(arm, offerable, weights) if offerable.any() else None,
            "overlap_effect": self._overlap_effect(arm),
            "supported_share": self._supported_share(arm),
            **{figure: value.interval() for figure, value in self.figures[name].items()},
            "curve": [
                self.evidence.mean_of(ranking.within(depth) * effects, among, weights).interval()
                for depth in DEPTHS
            ],
            "calibration": [self._group(arm, bins == b) for b in np.unique(bins[among])],
        }
        return cast(ArmFigures, figures)

    def _supported_share(self, arm: int) -> float:
        if self.evidence.relevance is None:
            return float(self._offerable[:, arm].mean())
        kept = self.evidence.inclusion
        return float(np.average(self.supported[:, arm], weights=None if kept is None else 1 / kept))

    def _group(self, arm: int, among: Flags) -> GroupFigures:
        """With only one of the two groups present, the effect is not estimable.

        In joined logs, a row that has lost relevance counts as a part of one.
        """
        relevance = self.evidence.relevance
        counted = among if relevance is None else among * relevance
        treated, control = (round(counted[self.evidence.arm == a].sum()) for a in (arm + 1, 0))
        observed = self.evidence.average_effect(arm, among, self._weights[arm])
        return {
            "treated": treated,
            "control": control,
            "predicted": self._predicted(arm, among, self._weights[arm]),
            "observed": observed.interval() if treated and control else None,
        }

    def by_environment(self, environment: Integers, names: Sequence[str]) -> dict[str, Stability]:
        """For each arm. `environment` is each row's index in `names`."""
        groups = {name: environment == code for code, name in enumerate(names)}
        return {name: self._stability(arm, groups) for arm, name in enumerate(self.arms)}

    def _stability(self, arm: int, groups: Mapping[str, Flags]) -> Stability:
        """An environment's error is how far its mean prediction is from its effect."""
        environments: dict[str, EnvironmentFigures] = {}
        errors = []
        for name, rows in groups.items():
            group = self._group(arm, rows)
            area = None
            if observed := group["observed"]:
                among, ranking, effects = self._evidence_of(arm, rows)
                area = self.evidence.mean_of(
                    ranking.area(effects), among, self._weights[arm]
                ).interval()
                errors.append(abs(group["predicted"] - observed["estimate"]))
            environments[name] = {**group, "area": area}
        average, stability = average_and_stability(np.array(errors)) if errors[1:] else (None, None)
        return {
            "average_error": average,
            "stability_error": stability,
            "environments": environments,
        }


def _estimate(mean: Mean) -> float:
    return float(mean.values.mean()) if len(mean.values) else 0.0
