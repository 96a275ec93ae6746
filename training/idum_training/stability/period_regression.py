"""A regression of the outcome on the offer, summed by period, in which a change can be tested.

Trees fitted to all the periods together give the baseline and the effect flexible shapes that they
share. So a period is not thought to differ merely because it tried its offers on other users.

Each period has its own base rate, and its own slopes on the baseline and on every feature. Its
likely recipients may also have a baseline of their own, but one that is expected to be near the
others'. That lets the recipients be compared with those of earlier periods, and not only with a
hold-out that is a tenth of their number.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from idum.arrays import Floats, Integers
from idum_training.data import folds
from idum_training.data.log import Log
from idum_training.models.inputs import Inputs
from idum_training.nuisance.r_loss import fit_constant_effects
from idum_training.nuisance.trees import cross_fit

RECIPIENTS_DRIFT = 0.15
"""How far one period's recipients' baseline is expected to stray, as a part of the effect."""
PICKED = 0.4
"""Scales a shared term for having been picked, since a model may know more than these trees do."""
FEWEST_ROWS = 100
MOST_INPUTS = 60
ARM_INPUTS = 30
OWN_SLOPES = 0.2
"""Scales each arm's own slopes. Without them, a turn from one offer to another that suits other
users would pass for a change in the effect."""
KNOTS = (0.25, 0.5, 0.75, 0.9)
VARIANCE_BINS = 8


@dataclass(frozen=True)
class PeriodRegression:
    """Each period's normal equations, with its own baseline terms integrated out.

    The columns are the effect's level, its strength and the features' slopes on it; then each arm's
    own curve and slopes; then the baseline's shared terms. The outcome is in units of its spread.
    """

    gram: Floats
    """[periods, columns, columns]"""
    score: Floats
    """[periods, columns]"""
    effect_gram: Floats
    """For the effect's columns: `b @ effect_gram @ b` is the sum of its squares on recipients."""
    slopes: int
    size: float
    """The effect's root mean square."""

    @classmethod
    def of(cls, whole: Log, thinned: Log, seed: int) -> Self | None:
        """The trees learn from `thinned`, a part of `whole`. None if it has too few rows."""
        assert whole.environments is not None
        control = _chances(thinned)[:, 0]
        treated = thinned.arm[(control > 0) & (control < 1)] > 0
        if min(treated.sum(), (~treated).sum()) < FEWEST_ROWS:
            return None
        y = whole.y.clip(*np.quantile(whole.y, [0.001, 0.999]))
        if np.ptp(y) == 0:
            return None
        shapes = _Shapes.of(whole, thinned, (y - y.mean()) / y.std(), seed)
        inputs = Inputs(thinned.x, thinned.categorical).of(whole.x).numpy()
        links = (shapes.effect - shapes.effect.mean()).astype(np.float32) @ inputs
        leading = np.argsort(-np.abs(links), kind="stable")[:MOST_INPUTS]
        sums = []
        for period in range(len(whole.environments.names)):
            rows = np.flatnonzero(whole.environments.group == period)
            sums.append(_sums(whole, shapes, rows, inputs[rows][:, leading]))
        gram, score, squares = map(np.array, zip(*sums, strict=True))
        return cls(gram, score, squares.sum(0), len(leading), shapes.size)


@dataclass(frozen=True)
class _Shapes:
    """Out-of-fold predictions for the whole log, by trees that do not know the period."""

    y: Floats
    baseline: Floats
    effect: Floats
    strength: Floats
    """[1 + arms]: an arm's uplift is `effect` times this. Control's is 0."""
    precision: Floats
    """One over the variance of the outcome."""
    size: float
    knots: Floats

    @classmethod
    def of(cls, whole: Log, thinned: Log, y: Floats, seed: int) -> Self:
        kept = np.searchsorted(whole.source_row, thinned.source_row)
        # Every fold's trees are strangers to a row that was thinned out.
        fold = np.zeros(len(y), np.int64)
        fold[kept] = folds.by_user(thinned, seed)

        def trees(rows: Integers, target: Floats, weight: Floats | None = None) -> Floats:
            forest = cross_fit(
                whole.x[rows],
                target,
                fold[rows],
                categorical=whole.categorical,
                weight=weight,
                min_sum_hessian_in_leaf=100.0,
                seed=seed,
                most_rounds=100,
                num_leaves=6,
                learning_rate=0.15,
            )
            return forest.out_of_fold(whole.x, fold)

        controls = kept[thinned.arm == 0]
        baseline = trees(controls, y[controls])
        chances = _chances(thinned)
        telling = chances[:, 0] * (1 - chances[:, 0]) > 0
        rows = kept[telling]
        treatment = (np.eye(chances.shape[1])[thinned.arm] - chances)[telling, 1:]
        outcome = (y - baseline)[rows]
        outcome -= outcome.mean()
        strength = _strengths(outcome, treatment)
        dose = treatment @ strength
        weight = dose**2 / np.mean(dose**2)
        effect = trees(rows, outcome / np.where(np.abs(dose) > 1e-9, dose, np.inf), weight)
        size = np.sqrt(np.average(effect[rows] ** 2, weights=weight))
        size = max(float(size), 2 / float(np.linalg.norm(dose)))

        strength = np.append(0, strength)
        expected = baseline + strength[whole.arm] * effect
        edges = np.quantile(expected, np.arange(1, VARIANCE_BINS) / VARIANCE_BINS)
        bins = np.searchsorted(edges, expected)
        variance = (np.bincount(bins, (y - expected) ** 2) + 50) / (np.bincount(bins) + 50)
        knots = np.quantile(effect[rows], KNOTS)
        return cls(y, baseline, effect, strength, 1 / variance[bins].clip(0.1), size, knots)


def _sums(log: Log, shapes: _Shapes, rows: Integers, x: Floats) -> tuple[Floats, Floats, Floats]:
    """One period's part of `gram`, `score` and `effect_gram`. `x` is its rows' inputs."""
    effect = shapes.effect[rows]
    level_and_strength = np.column_stack([np.ones(len(rows)), effect / shapes.size])
    curve = np.hstack([level_and_strength, (effect[:, None] - shapes.knots).clip(0) / shapes.size])
    dose = shapes.strength[log.arm[rows]]
    expected_dose = _chances(log)[rows] @ shapes.strength
    bent = x * level_and_strength[:, 1:]  # A slope may differ between the best users and the rest.
    of_arm = np.hstack([curve, OWN_SLOPES * x[:, :ARM_INPUTS]])
    by_arm = [of_arm * (log.arm[rows] == arm)[:, None] for arm in range(1, len(shapes.strength))]
    picked = PICKED * (expected_dose - expected_dose.sum() / max(len(rows), 1))
    by_dose = dose[:, None] * np.column_stack([level_and_strength, x, bent, picked])
    of_effect = np.hstack([by_dose, *by_arm])
    shared = np.column_stack([of_effect, curve, expected_dose, bent, expected_dose[:, None] * x])
    recipients = expected_dose[:, None] * level_and_strength
    own = np.column_stack([recipients, np.ones(len(rows)), shapes.baseline[rows], x])
    own_precision = np.ones(own.shape[1])
    own_precision[:2] = 2 / (RECIPIENTS_DRIFT * shapes.size) ** 2

    residual = shapes.y[rows] - shapes.baseline[rows]
    precision = shapes.precision[rows] / _overdispersion(log, shapes, rows, dose - expected_dose)
    columns = np.column_stack([shared, residual, own]) * np.sqrt(precision)[:, None]
    products = columns.T @ columns
    split = shared.shape[1] + 1
    between = products[split:, :split]
    explained = np.linalg.solve(products[split:, split:] + np.diag(own_precision), between)
    left = products[:split, :split] - between.T @ explained
    return left[:-1, :-1], left[:-1, -1], of_effect.T @ of_effect


def _overdispersion(log: Log, shapes: _Shapes, rows: Integers, dose_residual: Floats) -> float:
    """How much noisier the period is than its rows' variances say, as where stores err together."""
    expected = shapes.baseline[rows] + shapes.strength[log.arm[rows]] * shapes.effect[rows]
    errors = (shapes.y[rows] - expected) * np.sqrt(shapes.precision[rows])
    errors -= errors.sum() / max(len(rows), 1)
    rows_alone = (errors @ errors + 50) / (len(rows) + 50)
    if log.unit is None:
        return float(rows_alone)
    terms = dose_residual * errors
    together = np.bincount(log.unit[rows], terms)
    return float(rows_alone * np.maximum(1, together @ together / (terms @ terms + 1e-300)))


def _chances(log: Log) -> Floats:
    assert log.logged is not None
    assert log.logged.every_arm is not None
    return log.logged.every_arm


def _strengths(outcome: Floats, treatment: Floats) -> Floats:
    """[arms]: how strong each arm is beside the others, drawn towards 1."""
    effects = fit_constant_effects(outcome[:, None], treatment, np.ones(len(outcome)))[0][:, 0]
    information = (treatment**2).sum(0)
    mean = float(information @ effects / information.sum())
    trust = information * mean**2 / (information * mean**2 + 8)
    return 1 + trust * (effects / (mean or 1) - 1)
