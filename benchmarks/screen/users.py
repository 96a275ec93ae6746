"""The stable features of a drawn world: simulated or real users, who may change by period."""

from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import ndtri, softmax
from scipy.stats import rankdata

from idum.arrays import Floats, Integers

REAL = {
    "information": ("information/train.csv.gz", r"^(TREATMENT|PURCHASE|UNIQUE_ID)$"),
    "hillstrom": ("hillstrom/hillstrom.csv", r"^(segment|visit|conversion|spend)$"),
    "acic": ("acic2016/x.csv", r"^$"),
}
"""Each real table, and those of its columns that are not features."""


def draw_users(
    source: str, shift: str, period: Integers, rng: np.random.Generator, data: Path | None
) -> tuple[pl.DataFrame, Floats]:
    """The features as a log shows them, and the scores [rows, features] that make effects."""
    if source in REAL:
        return _resampled(*_real(source, data), shift != "none", period, rng)
    periods = period.max() + 1
    width = rng.choice([8, 20, 34, 60])
    loadings = rng.normal(0, 0.3, (1, 4, width))
    if shift == "correlations":
        loadings = loadings + rng.normal(0, 0.2, (periods, 4, width))
    loadings = np.broadcast_to(loadings, (periods, 4, width))
    scores = rng.normal(size=(len(period), width))
    for each in range(periods):
        rows = period == each
        scores[rows] += rng.normal(size=(rows.sum(), 4)) @ loadings[each]
    scores /= scores.std(0)
    if shift == "spreads":
        scores *= np.exp(rng.normal(0, 0.25, (periods, width)))[period]
    if shift != "none":
        wander = rng.normal(0, 0.1, (periods, width))
        trend = np.linspace(-1, 1, periods)[:, None] * rng.normal(0, 0.4, width)
        scores += (wander + trend)[period]
    if source == "normal":
        return pl.DataFrame(scores), scores
    return _as_a_shop_records(scores, rng)


def _as_a_shop_records(scores: Floats, rng: np.random.Generator) -> tuple[pl.DataFrame, Floats]:
    """Amounts, counts, amounts with gaps, and categories of up to 40 levels."""
    columns = {}
    for j, score in enumerate(scores.T):
        amount = np.exp(score)
        level = np.digitize(score, np.linspace(-2, 2, rng.integers(2, 40)))
        columns[f"x{j}"] = (
            amount,
            np.floor(2 * amount),
            np.where(rng.random(len(score)) < 0.2, np.nan, amount),
            "level " + pl.Series(level).cast(pl.String),
        )[j % 4]
    return pl.DataFrame(columns, nan_to_null=True), scores


@cache
def _real(source: str, data: Path) -> tuple[pl.DataFrame, Floats]:
    path, others = REAL[source]
    table = pl.read_csv(data / path, infer_schema_length=None).drop(pl.selectors.matches(others))
    table = table.select(column for column in table if column.n_unique() > 1)
    ranks = np.column_stack([rankdata(column.rank("dense")) for column in table])
    scores = ndtri(ranks / (len(table) + 1))
    return table, ((scores - scores.mean(0)) / scores.std(0)).clip(-4, 4)


def _resampled(
    table: pl.DataFrame, scores: Floats, shifted: bool, period: Integers, rng: np.random.Generator
) -> tuple[pl.DataFrame, Floats]:
    """Real users. If `shifted`, each period favours those who are high or low in three features."""
    chosen = np.empty(len(period), int)
    for each in range(period.max() + 1):
        favoured = scores[:, rng.choice(scores.shape[1], 3)] @ rng.normal(0, 0.3 * shifted, 3)
        rows = period == each
        chosen[rows] = rng.choice(len(table), rows.sum(), p=softmax(favoured))
    return table[chosen], scores[chosen]
