"""The families that the default model is developed on, and the features that they lie over."""

from pathlib import Path

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.special import softmax

from benchmarks.quality.drawn.customers import Customers, standardised
from benchmarks.quality.drawn.family import Design, Effect, Family, Recipe

PLAIN, LOGIT, TARGETED, SHIFTED = Design.PLAIN, Design.LOGIT, Design.TARGETED, Design.SHIFTED


def acic(data: Path) -> pl.DataFrame:
    """4,802 people, 58 features."""
    return pl.read_csv(data / "acic2016/x.csv", infer_schema_length=None)


def hillstrom(data: Path) -> pl.DataFrame:
    """64,000 customers, 8 features."""
    table = pl.read_csv(data / "hillstrom/hillstrom.csv", infer_schema_length=None)
    return table.drop("segment", "visit", "conversion", "spend")


def credit(data: Path) -> pl.DataFrame:
    """The 10,000 customers of `information`'s training file, with 67 correlated features."""
    table = pl.read_csv(data / "information/train.csv.gz", infer_schema_length=None)
    return table.drop("TREATMENT", "PURCHASE", "UNIQUE_ID")


def trees(customers: Customers, rng: Generator) -> Effect:
    """A tree of five to nine leaves, each with its own effect."""
    leaf = np.zeros(len(customers), int)
    leaves = rng.integers(5, 10)
    while leaf.max() + 1 < leaves:
        inside = leaf == rng.choice(leaf)
        score = customers.pick(1, rng)[:, 0]
        above = inside & (score > np.quantile(score[inside], rng.uniform(0.25, 0.75)))
        leaf[above] = leaf.max() + 1
    return Effect(rng.normal(size=leaves)[leaf])


def bumps(customers: Customers, rng: Generator) -> Effect:
    """Three to five Gaussian bumps, up or down, each about a customer in three features."""
    shape = np.zeros(len(customers))
    for _ in range(rng.integers(3, 6)):
        scores = customers.pick(3, rng)
        distance = np.linalg.norm(scores - rng.choice(scores), axis=1)
        shape += rng.choice([-1, 1]) * np.exp(-((distance / rng.uniform(1.2, 2)) ** 2))
    return Effect(shape)


def slopes(customers: Customers, rng: Generator) -> Effect:
    """A small slope on each of up to 40 features."""
    return Effect(customers.linear(40, rng))


def ratios(customers: Customers, rng: Generator) -> Effect:
    """A hump in the ratio of two amounts."""
    above, below = (np.log(a + 0.1 * np.median(a)) for a in customers.amounts(rng)[:2])
    ratio = standardised(above - below)
    return Effect(np.exp(-(((ratio - rng.uniform(-0.7, 0.7)) / rng.uniform(0.8, 1.3)) ** 2)))


def baseline(customers: Customers, rng: Generator) -> Effect:
    """Largest at some middling baseline: sure buyers and lost causes do not move."""
    distance = customers.appetite - rng.uniform(-0.6, 0.8)
    return Effect(np.exp(-((distance / rng.uniform(0.8, 1.3)) ** 2)))


def categories(customers: Customers, rng: Generator) -> Effect:
    """An effect for each of 30 to 120 stores of unequal size, and a lesser one of the features."""
    stores = rng.integers(30, 121)
    clientele = np.outer(customers.linear(3, rng), rng.normal(0, 0.5, stores))
    shares = softmax(rng.normal(0, 0.8, stores) + clientele, axis=1)
    store = rng.multinomial(1, shares).argmax(1)
    shape = rng.normal(size=stores)[store] + 0.4 * customers.linear(2, rng)
    return Effect(shape, {"store": pl.Series([f"store {number}" for number in store])})


def networks(customers: Customers, rng: Generator) -> Effect:
    """A random network of two ReLU layers on four to ten features."""
    layer = customers.pick(rng.integers(4, 11), rng)
    for width in (12, 12):
        mixed = layer @ rng.normal(size=(layer.shape[1], width))
        layer = np.maximum((mixed - mixed.mean(0)) / mixed.std(0) + rng.normal(0, 0.5, width), 0)
    return Effect(layer @ rng.normal(size=layer.shape[1]))


def revenue(customers: Customers, rng: Generator) -> Effect:
    """The offer moves the chance of buying. Baskets differ, and spend has a long tail."""
    basket = 40 * np.exp(0.4 * customers.mixture(rng))
    return Effect(customers.mixture(rng), basket=basket)


FAMILIES = {
    family.effect.__name__: family
    for family in (
        Family(
            trees,
            [
                Recipe(credit, 30_000, 0.10, SHIFTED),
                Recipe(acic, 5_000, 0.30, TARGETED),
                Recipe(hillstrom, 20_000, 0.03, LOGIT | TARGETED | SHIFTED),
            ],
            signal=120,
        ),
        Family(
            bumps,
            [
                Recipe(credit, 15_000, 0.20, LOGIT | TARGETED),
                Recipe(acic, 8_000, 0.15, SHIFTED),
                Recipe(hillstrom, 50_000, 0.02, LOGIT),
            ],
            signal=100,
        ),
        Family(
            slopes,
            [
                Recipe(credit, 20_000, 0.05, LOGIT | SHIFTED),
                Recipe(acic, 10_000, 0.25, TARGETED | SHIFTED),
                Recipe(hillstrom, 1_000, 0.40, PLAIN),
            ],
            signal=110,
        ),
        Family(
            ratios,
            [
                Recipe(credit, 25_000, 0.15, TARGETED | SHIFTED),
                Recipe(acic, 6_000, 0.35, LOGIT),
                Recipe(hillstrom, 10_000, 0.08, SHIFTED),
            ],
            signal=100,
        ),
        Family(
            baseline,
            [
                Recipe(credit, 20_000, 0.25, PLAIN),
                Recipe(acic, 10_000, 0.12, LOGIT | SHIFTED),
                Recipe(hillstrom, 5_000, 0.20, TARGETED),
            ],
            signal=220,
        ),
        Family(
            categories,
            [
                Recipe(credit, 15_000, 0.30, LOGIT | SHIFTED),
                Recipe(acic, 7_000, 0.20, PLAIN),
                Recipe(hillstrom, 30_000, 0.06, TARGETED),
            ],
        ),
        Family(
            networks,
            [
                Recipe(credit, 12_000, 0.04, LOGIT),
                Recipe(acic, 2_500, 0.40, LOGIT | TARGETED),
                Recipe(hillstrom, 25_000, 0.15, TARGETED | SHIFTED),
            ],
        ),
        Family(
            revenue,
            [
                Recipe(credit, 20_000, 0.10, LOGIT | TARGETED | SHIFTED),
                Recipe(acic, 5_000, 0.30, PLAIN),
                Recipe(hillstrom, 30_000, 0.05, LOGIT | SHIFTED),
            ],
            signal=120,
        ),
    )
}
