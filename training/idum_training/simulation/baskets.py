"""A shop with percentage coupons. Those whom a coupon moves redeem more, on larger baskets."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy.special import expit, ndtr

from idum.arrays import Floats, Integers
from idum_training.simulation.simulated_log import CONTROL, WEEKS, SimulatedLog, record

OFFERS = {
    "p10": {"percent": 10, "min_basket": 30, "max_discount": 15},
    "p20": {"percent": 20, "min_basket": 50, "max_discount": 40},
}
"""The coupons, as a campaign's terms would give them."""
BASKET_SPREAD = 0.5
"""Of the logarithm of one user's basket."""


@dataclass(frozen=True)
class Habits:
    """What users are likely to do. The arrays of two axes are [users, 1 + arms], control first."""

    buying: Floats
    """The chance of an order."""
    median_basket: Floats
    showing: Floats
    """[users]: the chance that a buyer shows their coupon at checkout."""

    @classmethod
    def of(cls, users: pl.DataFrame) -> Self:
        recency, orders, usual = users["recency", "orders", "usual_basket"].to_numpy().T
        in_app = (users["channel"] == "app").to_numpy()
        baseline = -2.3 + 0.5 * np.log1p(orders) - 0.012 * recency
        lapsed = expit((recency - 35) / 10)
        large = expit((usual - 60) / 12)
        response = 1.3 * lapsed * large + 0.3 * large + 0.35 * in_app - 0.2 * (orders > 7)
        return cls(
            buying=expit(baseline[:, None] + np.outer(response, [0, 0.75, 1.15])),
            median_basket=np.outer(usual, [1, 1.02, 1.05]),
            showing=expit(-0.4 + 1.6 * response),
        )

    def expected_cost(self, arm: str) -> Floats:
        """[users]: the mean discount, over a log-normal basket."""
        column = 1 + list(OFFERS).index(arm)
        terms = OFFERS[arm]
        share = terms["percent"] / 100
        median = self.median_basket[:, column]
        least, capped = (
            np.log(basket / median) / BASKET_SPREAD
            for basket in (terms["min_basket"], terms["max_discount"] / share)
        )
        between = ndtr(capped - BASKET_SPREAD) - ndtr(least - BASKET_SPREAD)
        mean = share * median * np.exp(BASKET_SPREAD**2 / 2) * between
        return (
            self.buying[:, column] * self.showing * (mean + terms["max_discount"] * ndtr(-capped))
        )

    def orders(self, given: Integers, draws: Floats, rng: np.random.Generator) -> pl.DataFrame:
        """`given` indexes the columns. A user buys if their draw is below their chance."""
        rows = np.arange(len(given))
        bought = draws < self.buying[rows, given]
        size = rng.lognormal(np.log(self.median_basket[rows, given]), BASKET_SPREAD)
        basket = bought * size.round(2)
        shown = bought & (given > 0) & (rng.random(len(rows)) < self.showing)
        percent, least, cap = np.array([(0, 0, 0), *(tuple(t.values()) for t in OFFERS.values())])[
            given
        ].T
        discount = shown * (basket >= least) * np.minimum(basket * percent / 100, cap).round(2)
        return pl.DataFrame(
            {
                "bought": bought.astype(np.int8),
                "basket": basket,
                "shown": shown,
                "discount": discount,
            }
        )


def respond(users: pl.DataFrame, offers: pl.Series, rng: np.random.Generator) -> pl.DataFrame:
    """What these users do under `offers`: "p10", "p20", or "none" or null for no offer.

    A row for each: `bought`; `basket`, before any discount; whether the coupon was `shown` at
    checkout; and the `discount` that it earns. Generators in the same state draw the same luck,
    whatever the offers.
    """
    arms = [CONTROL, *OFFERS]
    given = offers.cast(pl.String).fill_null(CONTROL).replace_strict(arms, range(len(arms)))
    return Habits.of(users).orders(given.to_numpy(), rng.random(len(users)), rng)


def baskets(users: int, rng: np.random.Generator, shifted: bool) -> SimulatedLog:
    """The log also has `revenue` (the basket) and `discount`, and the truth `cost_<arm>`."""
    features = {
        "recency": np.ceil(rng.gamma(2.0, 30.0 if shifted else 20.0, users)),
        "orders": rng.poisson(rng.gamma(2.0, 2.0, users)),
        "usual_basket": np.round(rng.lognormal(3.8, 0.6, users), 2),
        "age": np.round(rng.normal(32 if shifted else 41, 12, users).clip(18, 85)),
        "channel": rng.choice(["app", "web", "store"], users, p=[0.35, 0.45, 0.2]),
        "region": rng.choice(["north", "south", "east", "west"], users),
    }
    habits = Habits.of(pl.DataFrame(features))
    week = rng.integers(WEEKS, size=users)
    given = rng.integers(1 + len(OFFERS), size=users)
    draws = rng.random(users)
    world = record(features, week, list(OFFERS), given, habits.buying, draws)
    orders = habits.orders(given, draws, rng)
    return SimulatedLog(
        world.log.with_columns(revenue=orders["basket"], discount=orders["discount"]),
        world.truth.with_columns(
            pl.Series(f"cost_{arm}", habits.expected_cost(arm)) for arm in OFFERS
        ),
    )
