"""Families and feature sets that are held back from development, so that their figures are honest.

Do not read this file, or run a model of ours on its problems, while that model can still change.
Once a family has guided a change, move it to `development.py` and write another.
"""

from pathlib import Path

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.special import expit
from scipy.stats import rankdata

from benchmarks.quality.drawn.customers import Customers, standardised
from benchmarks.quality.drawn.family import Design, Effect, Family, Recipe
from idum.arrays import Flags

PLAIN, LOGIT, TARGETED, SHIFTED = Design.PLAIN, Design.LOGIT, Design.TARGETED, Design.SHIFTED


def donors(data: Path) -> pl.DataFrame:
    """50,083 donors, 45 features with gaps."""
    table = pl.read_csv(data / "charity/charitable.csv.gz", infer_schema_length=None)
    features = pl.exclude("^(treat|out_|stateresponse).*$")
    return table.select(features.cast(pl.Float64).replace(-999, None))


def borrowers(data: Path) -> pl.DataFrame:
    """The 10,000 customers of `information`'s validation file, 67 features."""
    table = pl.read_csv(data / "information/valid.csv.gz", infer_schema_length=None)
    return table.drop("TREATMENT", "PURCHASE", "UNIQUE_ID")


def infants(data: Path) -> pl.DataFrame:
    """IHDP's 747 infants, 25 features."""
    table = pl.read_csv(data / "ihdp/ihdp_npci_1.csv", has_header=False, infer_schema_length=None)
    return table[:, 5:]


def shoppers(data: Path) -> pl.DataFrame:
    """84,534 customers, 7 features."""
    return pl.read_csv(data / "starbucks/train.csv").drop("ID", "Promotion", "purchase")


def members(data: Path) -> pl.DataFrame:
    """17,000 members of a loyalty scheme, 4 features with gaps."""
    joined = pl.col("became_member_on").cast(pl.String).str.to_date("%Y%m%d")
    return pl.read_csv(data / "starbucks_events/profile.csv.gz").select(
        "gender",
        "income",
        pl.col("age").replace(118, None),
        days_a_member=(joined.max() - joined).dt.total_days(),
    )


def workers(data: Path) -> pl.DataFrame:
    """15,992 people of the Current Population Survey, 9 features."""
    table = pl.read_csv(data / "lalonde/cps_mixtape.csv.gz", infer_schema_length=None)
    return table.drop("data_id", "treat")


def voters(data: Path) -> pl.DataFrame:
    """305,866 voters, 5 features."""
    return pl.read_csv(data / "voting/social.csv.gz").drop("messages")


def _conditions(customers: Customers, count: int, rng: Generator) -> Flags:
    """[customers, count]: tests of one feature each, which 30% to 70% pass where ties allow."""
    scores = customers.pick(count, rng)
    scores = scores * rng.choice([-1, 1], scores.shape[1])
    passed = []
    for score in scores.T:
        cuts = np.unique(score)[:-1]
        shares = 1 - np.searchsorted(np.sort(score), cuts, "right") / len(score)
        passed.append(score > cuts[np.abs(shares - rng.uniform(0.3, 0.7)).argmin()])
    return np.column_stack(passed)


def personas(customers: Customers, rng: Generator) -> Effect:
    """Five to eight types of customer, each with its own effect. A customer is the nearest type."""
    scores = customers.pick(10, rng)
    types = scores[rng.choice(len(scores), rng.integers(5, 9))]
    nearest = np.linalg.norm(scores[:, None] - types, axis=2).argmin(1)
    return Effect(rng.normal(size=len(types))[nearest])


def rfm(customers: Customers, rng: Generator) -> Effect:
    """A scorecard: quintiles of three features are added, and some band of the total responds."""
    quintiles = np.ceil(5 * rankdata(customers.pick(3, rng), axis=0) / len(customers))
    total = standardised(quintiles @ (rng.choice([-1, 1], 3) * [3, 2, 2]))
    tier = np.digitize(total, [-0.85, -0.25, 0.25, 0.85])
    return Effect(rng.normal(size=5).cumsum()[tier] + 0.7 * rng.normal(size=5)[tier])


def funnel(customers: Customers, rng: Generator) -> Effect:
    """An offer must be opened, wanted and afforded: three chances, each from its own features."""
    stages = [expit(rng.uniform(1.5, 3) * customers.linear(2, rng) + 0.5) for _ in range(3)]
    return Effect(np.prod(stages, axis=0))


def niches(customers: Customers, rng: Generator) -> Effect:
    """Four overlapping audiences, each meeting two or three conditions. The last is put off."""
    audiences = [_conditions(customers, rng.integers(2, 4), rng).all(1) for _ in range(4)]
    return Effect(np.column_stack(audiences) @ (rng.uniform(0.6, 1.4, 4) * [1, 1, 1, -1]))


def lifecycle(customers: Customers, rng: Generator) -> Effect:
    """A welcome that fades with tenure, a peak before each renewal, and more for the engaged."""
    log_years = 0.6 * customers.linear(2, rng) + rng.normal(0, 0.5, len(customers))
    tenure = np.round(365 * np.exp(log_years))
    welcome = np.exp(-tenure / rng.uniform(100, 250))
    renewal = np.exp(-(-tenure % 365) / rng.uniform(50, 100))
    engagement = 1 + 0.3 * customers.linear(3, rng)
    shape = (2 * welcome + renewal) * engagement
    return Effect(shape, {"days_since_joining": pl.Series(tenure)})


def reservation(customers: Customers, rng: Generator) -> Effect:
    """A discount wins those who would pay the lower price but not the full one.

    What a customer would pay rises with several features. The outcome is revenue, and those who
    would pay more have larger baskets.
    """
    worth = standardised(customers.linear(5, rng) + 0.5 * customers.appetite)
    price = rng.uniform(0, 1)
    discount = rng.uniform(0.8, 1.5)
    won = expit(3 * (worth - price + discount)) - expit(3 * (worth - price))
    return Effect(won, basket=30 * np.exp(0.25 * worth))


def crossover(customers: Customers, rng: Generator) -> Effect:
    """Two yes/no traits make four groups, and in each a different feature or two matter."""
    group = _conditions(customers, 2, rng) @ [1, 2]
    drivers = np.column_stack([customers.linear(rng.integers(1, 3), rng) for _ in range(4)])
    return Effect((drivers + rng.normal(0, 0.5, 4))[np.arange(len(group)), group])


def fatigue(customers: Customers, rng: Generator) -> Effect:
    """Interest has diminishing returns in a few amounts. Each recent message wears it down.

    Likely buyers were sent more messages, and past a point one more puts them off.
    """
    amounts = [a / (a + np.median(a)) for a in customers.amounts(rng)[:3]]
    interest = np.exp(0.5 * standardised(rng.uniform(0.4, 1, len(amounts)) @ np.array(amounts)))
    messages = rng.poisson(3 * np.exp(0.4 * customers.appetite + 0.3 * customers.linear(3, rng)))
    annoyed = expit(messages - rng.uniform(5, 8))
    shape = interest * rng.uniform(0.75, 0.9) ** messages - 0.5 * annoyed
    return Effect(shape, {"messages_last_month": pl.Series(messages)})


_FAMILIES = (
    Family(
        personas,
        [
            Recipe(donors, 40_000, 0.05, LOGIT | SHIFTED),
            Recipe(borrowers, 12_000, 0.25, TARGETED),
            Recipe(workers, 4_000, 0.35, PLAIN),
            Recipe(shoppers, 20_000, 0.10, LOGIT | TARGETED | SHIFTED),
        ],
    ),
    Family(
        rfm,
        [
            Recipe(donors, 15_000, 0.15, TARGETED | SHIFTED),
            Recipe(borrowers, 6_000, 0.30, LOGIT),
            Recipe(shoppers, 200_000, 0.02, LOGIT | TARGETED),
            Recipe(members, 2_000, 0.30, SHIFTED),
        ],
        signal=110,
    ),
    Family(
        funnel,
        [
            Recipe(donors, 200_000, 0.03, TARGETED | SHIFTED),
            Recipe(borrowers, 10_000, 0.20, LOGIT | SHIFTED),
            Recipe(infants, 1_000, 0.35, PLAIN),
            Recipe(workers, 15_000, 0.12, LOGIT | TARGETED),
        ],
        signal=60,
    ),
    Family(
        niches,
        [
            Recipe(donors, 25_000, 0.08, PLAIN),
            Recipe(borrowers, 20_000, 0.18, LOGIT | TARGETED | SHIFTED),
            Recipe(voters, 50_000, 0.30, TARGETED),
            Recipe(workers, 5_000, 0.20, LOGIT | SHIFTED),
        ],
        signal=90,
    ),
    Family(
        lifecycle,
        [
            Recipe(donors, 8_000, 0.25, LOGIT | TARGETED),
            Recipe(borrowers, 25_000, 0.10, SHIFTED),
            Recipe(members, 12_000, 0.15, TARGETED | SHIFTED),
            Recipe(shoppers, 30_000, 0.04, LOGIT),
        ],
        signal=100,
    ),
    Family(
        reservation,
        [
            Recipe(donors, 30_000, 0.12, SHIFTED),
            Recipe(borrowers, 15_000, 0.20, LOGIT | TARGETED),
            Recipe(workers, 8_000, 0.30, TARGETED | SHIFTED),
            Recipe(shoppers, 10_000, 0.06, LOGIT),
        ],
        signal=220,
    ),
    Family(
        crossover,
        [
            Recipe(donors, 20_000, 0.20, LOGIT | TARGETED | SHIFTED),
            Recipe(borrowers, 8_000, 0.35, PLAIN),
            Recipe(infants, 1_500, 0.40, LOGIT | SHIFTED),
            Recipe(voters, 200_000, 0.06, TARGETED),
        ],
    ),
    Family(
        fatigue,
        [
            Recipe(donors, 3_000, 0.30, TARGETED),
            Recipe(borrowers, 30_000, 0.05, LOGIT | SHIFTED),
            Recipe(members, 7_000, 0.22, PLAIN),
            Recipe(workers, 18_000, 0.10, LOGIT | TARGETED | SHIFTED),
        ],
        signal=90,
    ),
)
FAMILIES = {f"unopened-{number}": family for number, family in enumerate(_FAMILIES, 1)}
"""They go by number, so that the names of kept predictions give nothing away."""
