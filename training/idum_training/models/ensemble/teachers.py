"""Fit the teachers once for each fold, and blend them.

Member k learns its terms, coefficients and trees from the rows outside fold k. Its number of trees,
its weights and its level come from the other members' held-out rows, so fold k never judges a
choice that was made on it. A small log has one more member, which learns from every row.

Every teacher has a say in the first contrast, who responds. Which arm suits whom is left to the
regression, which knows how little a log may say of that.
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from idum.arrays import Floats, Indices, Integers, Matrix
from idum_training.data.rows import SIDE_BY_SIDE, by_fold
from idum_training.models.context import FitContext
from idum_training.models.ensemble import gaussian_process
from idum_training.models.ensemble.adjusters import adjusters_for
from idum_training.models.ensemble.baseline import Baseline
from idum_training.models.ensemble.contrasts import Doses
from idum_training.models.ensemble.effect_trees import fit_effect_trees, tree_response
from idum_training.models.ensemble.evidence import Evidence
from idum_training.models.ensemble.gaussian_process import GaussianProcess
from idum_training.models.ensemble.regression import (
    Regression,
    Start,
    Users,
    fit_regression,
)
from idum_training.models.ensemble.scaling import effect_power
from idum_training.models.ensemble.settings import EnsembleSettings
from idum_training.models.ensemble.stacking import Stack, stack, widening_of_mean
from idum_training.models.ensemble.terms import Layout
from idum_training.nuisance.trees import Forest

ODDS = {"regression": 2.0, "hinged_regression": 3.0, "gaussian_process": 12.0, "trees": 1.0}
"""How much each teacher is trusted before its held-out loss is known."""
HINGED_STEPS = 2
WHOLE_ROWS = 50_000
"""On a larger log, a member that sees every row adds too little to be worth its time."""
CHUNK_ROWS = 4_096
CENTRING_ROWS = 2_000


@dataclass(frozen=True)
class Lesson:
    """What one member's teachers say of some users."""

    users: Users
    expected: Floats
    """[rows]: the baseline regression's m(x)."""
    responses: Floats
    """[rows, teachers]: the first contrast's function, by each teacher."""
    rest: Floats
    """[rows, arms]: the uplift of the later contrasts."""


@dataclass(frozen=True)
class Member:
    """The teachers that never saw one fold."""

    fold: int
    power: float
    plain: Regression
    hinged: Regression | None
    process: GaussianProcess | None
    trees: Forest | None = None

    @property
    def regression(self) -> Regression:
        """The one that gives the arms' strengths, the later contrasts and the uncertainty."""
        return self.hinged or self.plain

    @property
    def strength(self) -> Floats:
        """[arms]: the first contrast."""
        return self.regression.contrasts[:, 0]

    @property
    def teachers(self) -> list[str]:
        present = (self.plain, self.hinged, self.process, self.trees)
        return [name for name, teacher in zip(ODDS, present, strict=True) if teacher is not None]

    def teach(self, x: Matrix, columns: Tensor) -> Lesson:
        baseline = self.regression.baseline
        predicted = baseline(columns)
        users = Users.of(columns, predicted, baseline, self.power)
        components = self.regression.components(users)
        responses = [components[:, 0]]
        if self.hinged is not None:
            responses.insert(0, self.plain.components(users)[:, 0])
        if self.process is not None:
            outcomes = self.process(columns)
            uplift = outcomes[:, 1:] - outcomes[:, :1]
            responses.append(uplift @ self.strength / len(self.strength))
        if self.trees is not None:
            responses.append(tree_response(self.trees, self.fold, x, users, baseline.link))
        rest = components[:, 1:] @ self.regression.contrasts[:, 1:].T
        return Lesson(users, baseline.link.inverse(predicted), np.column_stack(responses), rest)


@dataclass(frozen=True)
class Teachers:
    """Each member, and how its teachers are blended."""

    members: list[Member]
    stacks: list[Stack]
    centres: Floats
    """[members, teachers]: the mean of each one's responses."""
    shares: Floats
    """[members]: in the mean that is served."""
    widening: float
    """Of that mean."""

    @property
    def weights(self) -> dict[str, float]:
        """Each teacher's, as a mean over the members."""
        weights = np.mean([each.weights for each in self.stacks], 0)
        return dict(zip(self.members[0].teachers, weights.tolist(), strict=True))

    def outcomes(
        self, fold: int, lesson: Lesson, propensity: Floats, widening: float = 1.0
    ) -> Floats:
        """[rows, 1 + arms]: a member's expected outcome under each arm, control first."""
        member = self.members[fold]
        response = self.stacks[fold](lesson.responses - self.centres[fold], widening)
        uplift = np.outer(response, member.strength) + lesson.rest
        control = lesson.expected - (propensity[:, 1:] * uplift).sum(1)
        if member.regression.baseline.link.kind != "real":
            control = np.maximum(control, lesson.expected / 10)
        return np.column_stack([control, control[:, None] + uplift])

    def held_out(self, context: FitContext) -> Floats:
        """[rows, 1 + arms]: each row's outcomes, by the member that never saw it."""

        def predict(fold: int, rows: Indices) -> Floats:
            x = context.log.x[rows]
            lesson = self.members[fold].teach(x, context.inputs.of(x))
            return self.outcomes(fold, lesson, context.nuisance.propensity[rows])

        return _held_out(context.fold, predict)


def fit_teachers(context: FitContext[EnsembleSettings]) -> Teachers:
    evidence = Evidence.of(context)
    layout = Layout.of(context.inputs, evidence.columns)
    whole = len(evidence.y) <= WHOLE_ROWS
    folds = range(context.spec.members + whole)
    link = evidence.link

    baselines = side_by_side(lambda k: Baseline.fit(evidence.without(k), layout), folds)
    predicted = _held_out(evidence.fold, lambda k, rows: baselines[k](evidence.columns[rows]))
    evidence = evidence.with_best_mix(link.inverse(predicted))
    processes: Sequence[GaussianProcess | None] = [None for _ in folds]
    if context.settings.gaussian_process and gaussian_process.suits(evidence):
        processes = fitted = side_by_side(lambda k: GaussianProcess.fit(evidence.without(k)), folds)
        outcomes = _held_out(evidence.fold, lambda k, rows: fitted[k](evidence.columns[rows]))
        evidence = evidence.with_best_mix((evidence.propensity * outcomes).sum(1))

    doses = Doses.of(context.log.arms)
    expected = link.inverse(predicted)
    powers = side_by_side(
        lambda k: effect_power(evidence.without(k), expected[evidence.fold != k], doses.shape),
        folds,
    )
    users = Users.of(evidence.columns, predicted, baselines[0], np.take(powers, evidence.fold))
    by_trees, _, _ = link.linearised(context.nuisance.expected[evidence.row, 0])
    adjusters = adjusters_for(evidence, predicted, by_trees - predicted, baselines[0].importance)

    def fit_on(k: int, earlier: Regression | None = None) -> Regression:
        rows = np.flatnonzero(evidence.fold != k)
        own = Users.of(evidence.columns[rows], predicted[rows], baselines[0], powers[k])
        start = None if earlier is None else Start.of(earlier, own, response[rows])
        return fit_regression(
            evidence.take(rows), own, adjusters[rows], baselines[k], layout, doses, start
        )

    def with_hinge(k: int) -> Regression:
        regression = plain[k]
        for _ in range(HINGED_STEPS):
            regression = fit_on(k, regression)
        return regression

    plain = side_by_side(fit_on, folds)
    hinged: Sequence[Regression | None] = [None for _ in folds]
    # On one log of one offer it gained nothing, and took as long as all the other teachers.
    if context.log.joined or len(doses.shape) > 1:
        response = _held_out(evidence.fold, lambda k, rows: plain[k].sums(users.take(rows))[:, 0])
        hinged = side_by_side(with_hinge, folds)
    members = [Member(k, powers[k], plain[k], hinged[k], processes[k]) for k in folds]
    rest, responses = _held_out_lessons(members, evidence)
    strengths = np.array([member.strength for member in members])
    regressor = (evidence.treatment_residual * strengths[evidence.fold]).sum(1)
    residual = evidence.y - evidence.expected - (evidence.treatment_residual * rest).sum(1)
    if context.settings.trees:
        trees = fit_effect_trees(context, evidence, users, residual, regressor)
        members = [replace(member, trees=trees) for member in members]
        by_trees = _held_out(
            evidence.fold,
            lambda k, rows: tree_response(trees, k, evidence.x[rows], users.take(rows), link),
        )
        responses = np.column_stack([responses, by_trees])

    # A member's mean holds the other folds' sampling noise, which runs against its own fold's.
    sample = slice(CENTRING_ROWS)
    leverage = (evidence.precision * regressor**2)[sample] + 1e-30
    lessons = side_by_side(lambda m: m.teach(evidence.x[sample], evidence.columns[sample]), members)
    centres = np.array([np.average(each.responses, 0, leverage) for each in lessons])
    centred = responses - centres[evidence.fold]
    odds = np.array([ODDS[name] for name in members[0].teachers])
    stacks = [
        stack(
            centred,
            residual,
            evidence.excess,
            regressor,
            evidence.precision * (evidence.fold != k),
            odds,
        )
        for k in folds
    ]
    shares = np.full(len(members), 1 / context.spec.members / (1 + whole))
    shares[context.spec.members :] = 1 / 2
    blends = np.array([(lessons[k].responses - centres[k]) @ stacks[k].weights for k in folds])
    return Teachers(members, stacks, centres, shares, widening_of_mean(blends, shares, leverage))


def _held_out_lessons(members: Sequence[Member], evidence: Evidence) -> list[Floats]:
    """`Lesson.rest` and `Lesson.responses` for each row, by the member that never saw it."""

    def teach(k: int, rows: Indices) -> Floats:
        lesson = members[k].teach(evidence.x[rows], evidence.columns[rows])
        return np.hstack([lesson.rest, lesson.responses])

    return np.hsplit(_held_out(evidence.fold, teach), [len(members[0].strength)])


def side_by_side[Item, Result](
    job: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Each member's steps are too small to share between threads, so members share the cores."""
    with ThreadPoolExecutor(SIDE_BY_SIDE, initializer=_one_torch_thread) as pool:
        return list(pool.map(job, items))


def _held_out(fold: Integers, predict: Callable[[int, Indices], Floats]) -> Floats:
    return by_fold(predict, fold, CHUNK_ROWS, _one_torch_thread)


def _one_torch_thread() -> None:
    torch.set_num_threads(1)
