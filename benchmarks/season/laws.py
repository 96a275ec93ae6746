"""A shop's customers, and the laws by which they buy. Each seed draws its own."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit, logit

from idum.arrays import Floats, Integers

NUMBERS = 12
LEVELS = (3, 5, 8)
"""Of the three categorical features."""
HABIT = 0.85
"""The correlation of a customer's numbers with their own long-run values."""


@dataclass(frozen=True)
class Users:
    ids: Integers
    numbers: Floats
    """[users, NUMBERS], each standard normal. A policy sees only `frame`."""
    levels: Integers
    taste: Floats
    """Bears on buying, lasts all season, and is never seen."""

    def frame(self) -> pl.DataFrame:
        """A third of the numbers are seen as they are, a third as amounts, a third as counts."""
        views = (lambda z: z.round(3), lambda z: np.exp(3 + 0.7 * z).round(2), _count)
        return pl.DataFrame(
            {"user": [f"u{each}" for each in self.ids]}
            | {f"x{at}": views[at % 3](z) for at, z in enumerate(self.numbers.T)}
            | {f"k{at}": np.array(list("abcdefgh"))[k] for at, k in enumerate(self.levels.T)}
        )


def _count(z: Floats) -> Integers:
    return np.exp(1.5 + 0.6 * z).astype(int)


class Customers:
    """Those whom a week's users are drawn from, so that many return."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        loadings = np.vstack([np.eye(NUMBERS), rng.normal(0, 0.4, (3, NUMBERS))])
        self.loadings = loadings / np.linalg.norm(loadings, axis=0)
        self.habits = self._numbers(size, rng)
        self.levels = np.column_stack(
            [rng.choice(count, size, p=rng.dirichlet([4] * count)) for count in LEVELS]
        )
        self.taste = rng.normal(size=size)

    def draw(self, count: int, rng: np.random.Generator) -> Users:
        ids = rng.permutation(len(self.taste))[:count]
        numbers = HABIT * self.habits[ids] + np.sqrt(1 - HABIT**2) * self._numbers(count, rng)
        return Users(ids, numbers, self.levels[ids], self.taste[ids])

    def _numbers(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.normal(size=(count, len(self.loadings))) @ self.loadings


class Trait:
    """A standardised score: a random mix of a line, a curve, a threshold rule and a category.

    It reads six of the numbers and one category. To it, the other features are noise.
    """

    def __init__(self, sample: Users, rng: np.random.Generator) -> None:
        self.columns = rng.permutation(NUMBERS)[:6]
        self.signs = rng.choice([-1, 1], 6)
        self.cuts = rng.uniform(-0.6, 0.6, 4)
        self.category = rng.integers(len(LEVELS))
        self.level_scores = rng.normal(size=LEVELS[self.category])
        parts = self._parts(sample)
        self.weights = np.sqrt(rng.dirichlet([2] * 4)) / parts.std(0)
        self.mean = (parts @ self.weights).mean()
        self.spread = (parts @ self.weights).std()

    def __call__(self, users: Users) -> Floats:
        return (self._parts(users) @ self.weights - self.mean) / self.spread

    def _parts(self, users: Users) -> Floats:
        a, b, c, d, e, f = (users.numbers[:, self.columns] * self.signs).T
        line = a + 0.6 * b
        curve = np.exp(-((c - 2 * self.cuts[0]) ** 2) / 2) * expit(2 * (d - self.cuts[1]))
        rule = (e > self.cuts[2]) & (f > self.cuts[3])
        category = self.level_scores[users.levels[:, self.category]]
        return np.column_stack([line, curve, rule, category])


class Laws:
    """Who buys with no offer, and how much an offer adds."""

    def __init__(self, sample: Users, rng: np.random.Generator) -> None:
        self.loyalty, self.response, self.later_response, self.thrift, self.new_appeal = (
            Trait(sample, rng) for _ in range(5)
        )
        self.base_rate = rng.uniform(0.08, 0.2)
        self.strength = rng.uniform(0.4, 0.6)
        self.on_odds = rng.uniform()
        """How far an offer multiplies the odds, and does not add to the probability."""
        self.half_size = rng.uniform(6, 12)
        """The cost at which a typical user has half of the largest response."""
        self.steepness = rng.uniform(1, 2.5)
        self.new_strength = rng.uniform(1.0, 1.4)

    def baseline(self, users: Users) -> Floats:
        return expit(self._log_odds(users) + 0.4 * users.taste)

    def uplift(self, users: Users, response: Floats, cost: float) -> Floats:
        """Of an offer of that cost, for users with that standardised `response`.

        Taste plays no part, so the best policy knows nothing that the features do not show.
        """
        half_size = self.half_size * np.exp(0.5 * self.thrift(users))
        dose = 1 / (1 + (half_size / cost) ** self.steepness)
        push = self.strength * dose * expit(1.8 * response - 2)
        baseline = expit(self._log_odds(users))
        multiplied = expit(logit(baseline) + 5 * push) - baseline
        added = (1 - baseline) * -np.expm1(-1.3 * push)
        return self.on_odds * multiplied + (1 - self.on_odds) * added

    def _log_odds(self, users: Users) -> Floats:
        return logit(self.base_rate) + 0.7 * self.loyalty(users)
