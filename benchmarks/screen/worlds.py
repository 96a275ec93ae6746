"""Worlds drawn at random, in which it is known which features are unstable and which are causes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit, logit

from benchmarks.screen.users import REAL, draw_users
from idum.arrays import Floats, Integers

Traits = Mapping[str, Sequence[str]]

DEVELOPMENT: Traits = {
    "rows": ("10000", "30000", "60000", "100000"),
    "periods": ("3", "4", "6", "8", "12"),
    "users": ("normal", "shop", "information"),
    "shift": ("none", "none", "means", "spreads", "correlations"),
    "effect": ("slopes", "curves", "steps"),
    "change": ("none", "none", "strength", "base rate"),
    "outcome": ("binary", "binary", "rare", "revenue"),
    "design": ("randomised", "targeted", "three arms"),
    "follows": ("response", "response", "hidden trait", "effect"),
    "count": ("1", "2", "4", "6", "10"),
    "strength": ("wanders", "rises", "falls", "flips", "barely varies"),
    "shown": ("as is", "as is", "standardised"),
}
HELD_OUT: Traits = {
    **DEVELOPMENT,
    "users": (*DEVELOPMENT["users"], "hillstrom", "acic"),
    "effect": ("bump", "network", "product"),
    "strength": (*DEVELOPMENT["strength"], "one odd period"),
    "shown": ("as is", "standardised", "as an amount", "as a flag"),
}
"""Other effects, and more kinds of user and of follower, than the screen was developed on."""
FAMILIES: Mapping[str, Traits] = {
    "followers": {},
    "no followers": {"count": ("0",)},
    "campaigns": {
        "count": ("0",),
        "rows": ("60000", "100000"),
        "change": ("none", "moves", "moves", "drifts", "dies"),
        "design": ("campaigns", "campaigns, eligible only"),
    },
}
"""What each family of worlds overrides."""
CAUSES = 5


@dataclass(frozen=True)
class World:
    """A log with the features, `week`, `t` and `y`, and the truth about it."""

    traits: dict[str, str]
    log: pl.DataFrame
    chances: Floats
    """[rows, 1 + arms]"""
    causes: set[str]
    unstable: set[str]


def draw_world(choices: Traits, seed: Sequence[int], data: Path | None) -> World:
    """Pick one of each trait, and draw a log. With no `data` folder, all users are simulated."""
    rng = np.random.default_rng(seed)
    traits = {name: str(rng.choice(values)) for name, values in choices.items()}
    if data is None and traits["users"] in REAL:
        traits["users"] = "shop"
    period = rng.integers(int(traits["periods"]), size=int(traits["rows"]))
    features, scores = draw_users(traits["users"], traits["shift"], period, rng, data)
    order = rng.permutation(scores.shape[1])
    scores = scores[:, order]
    lift, causes = _lift(traits, scores, period, rng)
    hidden = rng.normal(size=len(period))

    base = logit(0.03 if traits["outcome"] == "rare" else 0.15)
    appeal = 0.5 * scores[:, 0] + 0.4 * np.tanh(scores[:, CAUSES])
    season = rng.normal(0, 0.4 * (traits["change"] == "base rate"), period.max() + 1)
    odds = (base + appeal + season[period])[:, None]
    sizes = np.array([0, 1] if traits["design"] in ("randomised", "targeted") else [0, 0.6, 1, 1.4])
    known = expit(odds + lift[:, None] * sizes)
    trait = 0.4 * hidden * (traits["follows"] == "hidden trait")
    would_buy = rng.random((len(period), 1)) < expit(odds + (lift + trait)[:, None] * sizes)
    spend = rng.lognormal(3, 0.8, len(period)) if traits["outcome"] == "revenue" else 1.0

    chances = _chances(traits["design"], appeal, lift, period, rng)
    given = (rng.random((len(period), 1)) > chances.cumsum(1)[:, :-1]).sum(1)
    effect = known[:, -1] - known[:, 0]
    signal = {
        "response": 2.0 * would_buy[:, -1] - 2.0 * would_buy[:, 0],
        "hidden trait": hidden,
        "effect": effect / effect.std(),
    }[traits["follows"]]
    followers = _followers(traits, signal, period, rng)
    y = spend * would_buy[np.arange(len(given)), given]
    log = features.with_columns(**followers, week=period, t=given, y=y)
    kept = chances[:, 0] < 1 if traits["design"].endswith("eligible only") else chances[:, 0] <= 1
    names = {features.columns[j] for j in order[causes]}
    return World(traits, log.filter(kept), chances[kept], names, set(followers))


def _lift(
    traits: Mapping[str, str], scores: Floats, period: Integers, rng: np.random.Generator
) -> tuple[Floats, list[int]]:
    """[rows]: what an offer adds to the log odds of buying. Also the columns that cause it."""
    periods = period.max() + 1
    causes = list(range(CAUSES + 1))
    lift = 0.45 + 0.4 * _shape(traits["effect"], scores[:, :CAUSES], rng)
    late = period >= rng.integers(1, periods)
    match traits["change"]:
        case "strength":
            lift *= rng.uniform(0.4, 1.6, periods)[period]
        case "dies":
            lift *= ~late
        case "moves" | "drifts":
            moved = late if traits["change"] == "moves" else period / (periods - 1)
            other = 0.45 + 0.4 * _shape(traits["effect"], scores[:, -CAUSES:], rng)
            lift += moved * (other - lift)
            causes += range(-CAUSES, 0)
    return lift, causes


def _shape(kind: str, x: Floats, rng: np.random.Generator) -> Floats:
    """[rows]: a random function of the columns, standardised."""
    signs = rng.uniform(0.5, 1, CAUSES) * rng.choice([-1, 1], CAUSES)
    match kind:
        case "slopes":
            shape = x @ signs
        case "curves":
            shape = np.column_stack([np.tanh(2 * x[:, :3]), np.abs(x[:, 3:])]) @ signs
        case "steps":
            shape = (x > rng.uniform(-0.7, 0.7, CAUSES)) @ signs
        case "bump":
            shape = np.exp(-((x - signs) ** 2).sum(1) / 8)
        case "network":
            shape = np.tanh(x @ rng.normal(0, 0.7, (CAUSES, 8))) @ rng.normal(size=8)
        case _:
            shape = np.tanh(x[:, 0]) * np.tanh(x[:, 1]) + 0.3 * x[:, 2:] @ signs[2:]
    return (shape - shape.mean()) / (shape.std() + 1e-9)


def _chances(
    design: str, appeal: Floats, lift: Floats, period: Integers, rng: np.random.Generator
) -> Floats:
    """[rows, 1 + arms]: each arm's chance, control first."""
    if design == "randomised":
        return np.full((len(period), 2), 0.5)
    if design == "three arms":
        return np.full((len(period), 4), 0.25)
    if design == "targeted":
        offered = expit(appeal - 0.2 + 0.05 * period).clip(0.05, 0.95)
        return np.column_stack([1 - offered, offered])
    # One experiment, then campaigns that explore among the users whom a good model ranks highest.
    guess = lift + rng.normal(0, 0.1, len(lift))
    rank = (pl.Series(guess).rank() / len(guess)).to_numpy()
    offered = np.where(period == 0, 0.75, np.interp(rank, [0.6, 0.9], [0, 0.85]))
    return np.column_stack([1 - offered, *[offered / 3] * 3])


def _followers(
    traits: Mapping[str, str], signal: Floats, period: Integers, rng: np.random.Generator
) -> dict[str, Floats]:
    """Features that are noise plus `signal` times a strength that depends on the period."""
    periods = period.max() + 1
    shape = periods, int(traits["count"])
    time = np.linspace(0, 1, periods)[:, None]
    strength = {
        "wanders": rng.uniform(0.2, 1.4, shape),
        "rises": 0.2 + time,
        "falls": 1.2 - time,
        "flips": np.where(rng.permutation(periods) < periods / 3, -0.8, 0.8)[:, None],
        "barely varies": rng.uniform(0.7, 0.9, shape),
        "one odd period": np.where(rng.permutation(periods) == 0, 0.1, 0.9)[:, None],
    }[traits["strength"]] * rng.uniform(0.7, 1.3, shape[1])
    values = strength[period] * signal[:, None] + rng.normal(size=(len(period), shape[1]))
    values *= rng.choice([-1, 1], shape[1])
    match traits["shown"]:
        case "standardised":
            for rows in period == np.arange(periods)[:, None]:
                values[rows] = (values[rows] - values[rows].mean(0)) / values[rows].std(0)
        case "as an amount":
            values = np.exp(values)
        case "as a flag":
            values = 1.0 * (values > 0.5)
    return {f"follower {j}": column for j, column in enumerate(values.T)}
