"""A family of effects, and how one draw from it becomes a log and users to be judged on."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Flag, auto
from pathlib import Path

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.optimize import brentq
from scipy.special import expit, logit

from benchmarks.quality.drawn.customers import Customers, standardised
from benchmarks.quality.problem import Problem
from idum.arrays import Floats

TEST_USERS = 10_000
TEST_SHARE = 0.3
"""The share of the customers who are kept out of the log."""
SPEND_SPREAD = 0.6
"""The deviation of log spend about a customer's usual basket."""


class Design(Flag):
    """How a problem departs from a plain one: randomised, unshifted, with an additive effect."""

    PLAIN = 0
    LOGIT = auto()
    """The effect adds to the log-odds of buying, not to the chance."""
    TARGETED = auto()
    """Features chose who got the offer, and likely buyers got it more often."""
    SHIFTED = auto()
    """The test users come from the other end of a random direction in the features."""


@dataclass(frozen=True)
class Recipe:
    features: Callable[[Path], pl.DataFrame]
    rows: int
    base_rate: float
    design: Design


@dataclass(frozen=True)
class Effect:
    shape: Floats
    """Each customer's response to the offer, on any scale."""
    columns: Mapping[str, pl.Series] = field(default_factory=dict)
    """Features that the effect needs and the real table lacks."""
    basket: Floats | None = None
    """If the outcome is revenue: what each customer spends on average when they buy."""


@dataclass(frozen=True)
class Family:
    effect: Callable[[Customers, Generator], Effect]
    recipes: Sequence[Recipe]
    signal: float = 150
    """The effect's size: rows x Var(uplift) x Var(treatment) / Var(outcome), at 20,000 rows.

    That ratio sets how well a log can be learnt. It is chosen so that the peers' regret falls
    between about 0.2 and 0.6, where models can be told apart.
    """

    def draw(self, seed: int, data: Path) -> Problem:
        """The problem of recipe number `seed`, counted from 1."""
        recipe = self.recipes[seed - 1]
        rng = np.random.default_rng([zlib.crc32(self.effect.__name__.encode()), seed])
        customers = Customers.of(recipe.features(data), rng)
        effect = self.effect(customers, rng)
        propensity = _propensity(customers, recipe, rng)
        baseline = baseline_at(recipe.base_rate, customers, rng)
        signal = self.signal * (recipe.rows / 20_000) ** 0.3  # Larger logs are somewhat easier.
        signal_to_noise = signal / (recipe.rows * np.mean(propensity * (1 - propensity)))
        treated = _chance_if_treated(baseline, effect, signal_to_noise, recipe, rng)

        table = customers.table.with_columns(**effect.columns)
        basket = np.ones(len(table)) if effect.basket is None else effect.basket

        def observed(rows: np.ndarray) -> pl.DataFrame:
            t = rng.random(len(rows)) < propensity[rows]
            y = 1.0 * (rng.random(len(rows)) < np.where(t, treated[rows], baseline[rows]))
            if effect.basket is not None:
                y *= basket[rows] * rng.lognormal(-(SPEND_SPREAD**2) / 2, SPEND_SPREAD, len(rows))
            truth = (basket * (treated - baseline))[rows]
            return table[rows].with_columns(t=t.astype(np.int8), y=y, truth=truth)

        shifted = Design.SHIFTED in recipe.design
        log, test = (observed(rows) for rows in split(customers, recipe.rows, shifted, rng))
        users = "shifted" if shifted else "same"
        return Problem(log, {users: test}, randomised=Design.TARGETED not in recipe.design)


def baseline_at(base_rate: float, customers: Customers, rng: Generator) -> Floats:
    """Each customer's chance of buying without an offer, with a mean of `base_rate`."""
    log_odds = rng.uniform(0.5, 1.1) * customers.appetite
    level = brentq(lambda level: expit(level + log_odds).mean() - base_rate, -10, 10)
    return expit(level + log_odds)


def split(
    customers: Customers, rows: int, shifted: bool, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Customers for the log and for the test, drawn with replacement. None is in both."""
    held = rng.random(len(customers)) < TEST_SHARE
    lean = expit(1.5 * shifted * customers.linear(4, rng))
    in_log = ~held * (1 - lean)
    in_test = held * lean
    return (
        rng.choice(len(customers), rows, p=in_log / in_log.sum()),
        rng.choice(len(customers), TEST_USERS, p=in_test / in_test.sum()),
    )


def _propensity(customers: Customers, recipe: Recipe, rng: Generator) -> Floats:
    if Design.TARGETED not in recipe.design:
        return np.full(len(customers), rng.choice([0.3, 0.5, 0.5, 0.7, 0.8]))
    appeal = standardised(customers.appetite + customers.mixture(rng))
    return expit(rng.uniform(-0.7, 0.3) + rng.uniform(0.7, 1.3) * appeal).clip(0.03, 0.97)


def _chance_if_treated(
    baseline: Floats, effect: Effect, signal_to_noise: float, recipe: Recipe, rng: Generator
) -> Floats:
    """Size the effect so that Var(uplift) / Var(outcome) comes nearest to `signal_to_noise`."""
    response = standardised(effect.shape) + rng.uniform(0.2, 1)
    basket = 1 if effect.basket is None else effect.basket
    mean_square = 1 if effect.basket is None else basket**2 * np.exp(SPEND_SPREAD**2)

    def chance(size: float) -> Floats:
        if Design.LOGIT in recipe.design:
            return expit(logit(baseline) + 4 * size * response)
        return (baseline + size * response).clip(0.001, 0.999)

    def miss(size: float) -> float:
        bought = (baseline + chance(size)) / 2
        noise = np.mean(bought * mean_square - (bought * basket) ** 2)
        return abs(np.var(basket * (chance(size) - baseline)) / noise - signal_to_noise)

    return chance(min(np.geomspace(0.002, 0.4, 100), key=miss))
