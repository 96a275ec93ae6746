"""Eight sizes of one coupon: how much of the best possible profit does each model's choice earn?

Each user has a curve of uplift against size, drawn from one of several kinds, so the most
profitable size differs between users. The log is randomised evenly over control and the sizes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from causalml.inference.meta import BaseSClassifier
from lightgbm import LGBMClassifier
from numpy.random import Generator
from scipy.special import expit, logit

from benchmarks.quality.cache import Predictions
from benchmarks.quality.cells import NOT_RUN, Rows
from benchmarks.quality.drawn.customers import Customers
from benchmarks.quality.drawn.development import credit, hillstrom
from benchmarks.quality.drawn.family import baseline_at, split
from benchmarks.quality.figures import profit_share, up_and_down
from benchmarks.quality.ours import served
from benchmarks.quality.peers.encoded import EncodedProblem
from benchmarks.quality.problem import Problem
from benchmarks.quality.runs import Runs
from idum.arrays import Floats
from idum.tables import Table
from idum_training.data.log import read_log
from idum_training.data.roles import Roles
from idum_training.models.registry import settings_for
from idum_training.prepared_log import PreparedLog

ROWS = 60_000
SIZES = np.arange(1, 9)
"""What each coupon costs."""
VALUE = 100
"""What a purchase earns."""
LABELS = [f"coupon {letter}" for letter in "ABCDEFGH"]


@dataclass(frozen=True)
class Tastes:
    """What sets each user's curve. Each is [users, 1]."""

    baseline: Floats
    height: Floats
    """The most uplift that any size could give."""
    scale: Floats
    """The size about which the curve bends."""


def saturating(user: Tastes) -> Floats:
    """Each step in size adds less than the last."""
    return user.height * (1 - np.exp(-SIZES / user.scale))


def threshold(user: Tastes) -> Floats:
    """Little happens until the coupon is large enough to notice, and little more after that."""
    return user.height * SIZES**4 / (SIZES**4 + user.scale**4)


def elastic(user: Tastes) -> Floats:
    """The odds of buying rise as a power of the size."""
    rise = 4 * user.height * np.log1p(SIZES / user.scale)
    return expit(logit(user.baseline) + rise) - user.baseline


def peaked(user: Tastes) -> Floats:
    """Too large a coupon cheapens the product, so uplift falls again."""
    relative = SIZES / (2 * user.scale)
    return user.height * relative * np.exp(1 - relative)


CURVES = ((saturating, hillstrom), (threshold, credit), (elastic, hillstrom), (peaked, credit))


def draw(
    curve: Callable[[Tastes], Floats], features: pl.DataFrame, rng: Generator
) -> tuple[Problem, Floats]:
    """A problem whose `t` is the size, and the test users' true uplift [users, sizes]."""
    customers = Customers.of(features, rng)
    baseline = baseline_at(rng.uniform(0.1, 0.25), customers, rng)[:, None]
    height = 0.32 * expit(1.8 * customers.mixture(rng) - 1)[:, None]
    scale = 2.8 * np.exp(0.55 * customers.linear(3, rng))[:, None]
    treated = np.minimum(baseline + curve(Tastes(baseline, height, scale)), 1)
    chances = np.hstack([baseline, treated])

    log, test = split(customers, ROWS, shifted=False, rng=rng)
    size = rng.integers(len(SIZES) + 1, size=ROWS)
    bought = rng.random(ROWS) < chances[log, size]
    train = features[log].with_columns(t=size, y=bought.astype(np.int8))
    return Problem(train, {"same": features[test]}, randomised=True), (treated - baseline)[test]


def _ours(problem: Problem, with_amounts: bool) -> Predictions:
    labels = pl.col("t").replace_strict([0, *SIZES], ["none", *LABELS])
    sizes = {"amounts": dict(zip(LABELS, SIZES.tolist(), strict=True))} if with_amounts else {}
    log = read_log(Table(problem.train.with_columns(labels)), Roles("t", "y", "none", **sizes))
    fitted = PreparedLog(log, 0, "cpu").fit("idum", settings_for("idum"))
    uplift = served(fitted, problem.tests["same"], "uplift")
    return {"same": uplift[:, [log.arms.names.index(label) for label in LABELS]]}


def _s_learner(problem: Problem) -> Predictions:
    """causalml's treatment is yes or no, so the size is one more feature."""
    encoded = EncodedProblem(problem, 0)
    learner = BaseSClassifier(encoded.trees(LGBMClassifier))
    learner.fit(np.column_stack([encoded.log.x, encoded.t]), 1 * (encoded.t > 0), encoded.y)
    x = encoded.tests["same"].x

    def chance(size: int) -> Floats:
        sized = np.column_stack([x, np.full(len(x), size)])
        _, control, treated = learner.predict(sized, return_components=True)
        return (treated if size else control)[1]

    return {"same": np.column_stack([chance(size) for size in SIZES]) - chance(0)[:, None]}


CONTENDERS = {
    "idum": partial(_ours, with_amounts=False),
    "idum,amounts": partial(_ours, with_amounts=True),
    "causalml-s": _s_learner,
}


def coupon_sizes(runs: Runs) -> Rows:
    """Share of the best possible profit / share of users whose curve goes both up and down."""

    def row(title: str, figures: Floats) -> list[str]:
        cells = (NOT_RUN if np.isnan(p) else f"{p:.1%} / {u:.0%}" for p, u in figures)
        return [title, *cells]

    yield ["Curve", "idum", "With `--amounts`", "S", "The best one size for all", "The truth"]
    table = []
    for seed, (curve, features) in enumerate(CURVES[:2] if runs.quick else CURVES, 1):
        problem, truth = draw(curve, features(runs.data), np.random.default_rng(seed))
        made = [
            runs.predictions("coupon-sizes", seed, contender, ROWS, partial(predict, problem))
            for contender, predict in CONTENDERS.items()
        ]
        average = np.broadcast_to(truth.mean(0), truth.shape)
        uplifts = [*(each and each["same"] for each in made), average, truth]
        figures = [
            (np.nan, np.nan)
            if each is None
            else (profit_share(each, truth, VALUE, SIZES), up_and_down(each))
            for each in uplifts
        ]
        table.append(figures)
        yield row(curve.__name__, figures)
    yield row("Mean", np.mean(table, 0))
