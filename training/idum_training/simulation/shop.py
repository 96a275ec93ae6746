"""A small randomised campaign with readable columns, categories, gaps and two coupons."""

import numpy as np
from scipy.special import expit

from idum_training.simulation.simulated_log import WEEKS, SimulatedLog, record


def shop(users: int, rng: np.random.Generator, shifted: bool) -> SimulatedLog:
    """Coupons win back lapsed users, above all in the app, and put the most loyal off a little."""
    recency = np.ceil(rng.gamma(2.0, 30.0 if shifted else 20.0, users))
    orders = rng.poisson(rng.gamma(2.0, 2.0, users))
    basket = np.round(rng.lognormal(3.6, 0.5, users), 2)
    age = np.round(rng.normal(32 if shifted else 41, 12, users).clip(18, 85))
    channel = rng.choice(["app", "web", "store"], users, p=[0.35, 0.45, 0.2])

    baseline = -1.9 + 0.45 * np.log1p(orders) - 0.012 * recency + 0.2 * (channel == "store")
    lapsed = expit((recency - 40) / 10)
    response = 0.9 * lapsed + 0.5 * (channel == "app") - 0.3 * (orders > 7) - 0.05
    large_basket = expit((basket - 45) / 8)
    effects = np.column_stack([np.zeros(users), 0.7 * response, response + 0.4 * large_basket])

    features = {
        "recency": recency,
        "orders": orders,
        "basket": basket,
        "age": np.where(rng.random(users) < 0.1, np.nan, age),
        "channel": channel,
        "region": rng.choice(["north", "south", "east", "west"], users),
    }
    week = rng.integers(WEEKS, size=users)
    given = rng.integers(3, size=users)
    buy_probability = expit(baseline[:, None] + effects)
    return record(features, week, ["c5", "c10"], given, buy_probability, rng.random(users))
