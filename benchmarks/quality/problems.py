"""The problems of the quality benchmark, by name and seed."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from benchmarks.quality.drawn import development, unopened
from benchmarks.quality.problem import Problem
from idum_training.simulation import simulate

TEST_USERS = 30_000
WORLDS = ("covariate", "proxy", "spurious", "lazada-like", "steps", "no-effect")


def world(name: str, seed: int) -> Problem:
    def table(users: int | None, shifted: bool, draw: int) -> pl.DataFrame:
        sample = simulate(name, users, seed=seed, shifted=shifted, draw=draw)
        return sample.log.with_columns(
            t=(pl.col("coupon") != "none").cast(pl.Int8),
            y="bought",
            truth=sample.truth["uplift_coupon"],
        ).drop("user_id", "coupon", "bought")

    tests = {"same": table(TEST_USERS, False, 1), "shifted": table(TEST_USERS, True, 1)}
    return Problem(table(None, False, 0), tests, environment="week")


def _experiment(source: pl.DataFrame, target: pl.DataFrame, seed: int) -> Problem:
    """Each seed learns from another four fifths of the source; the target is never learnt from."""
    train = source.sample(fraction=0.8, seed=seed, shuffle=True)
    return Problem(train, {"shifted": target}, randomised=True)


def _shifted(table: pl.DataFrame, is_target: pl.Expr, seed: int) -> Problem:
    return _experiment(table.filter(~is_target), table.filter(is_target), seed)


def _two_arms(table: pl.DataFrame, column: str, control: str, arm: str, y: str) -> pl.DataFrame:
    kept = table.filter(pl.col(column).is_in([control, arm]))
    return kept.with_columns(t=(pl.col(column) == arm).cast(pl.Int8), y=y).drop(column, y)


def _fixed_test_rows(rows: int) -> NDArray[np.bool_]:
    return np.random.default_rng(0).random(rows) < 0.25


def _hillstrom(arm: str, is_target: pl.Expr) -> Callable[[Path, int], Problem]:
    def load(data: Path, seed: int) -> Problem:
        table = pl.read_csv(data / "hillstrom/hillstrom.csv", infer_schema_length=None)
        table = _two_arms(table.drop("conversion", "spend"), "segment", "No E-Mail", arm, "visit")
        return _shifted(table, is_target, seed)

    return load


def _voting(data: Path, seed: int) -> Problem:
    table = pl.read_csv(data / "voting/social.csv.gz")
    table = _two_arms(table, "messages", "Control", "Neighbors", "primary2006")
    return _shifted(table, pl.col("yearofbirth") >= 1962, seed)


def _charity(data: Path, seed: int) -> Problem:
    table = pl.read_csv(data / "charity/charitable.csv.gz", infer_schema_length=None)
    features = pl.exclude("^(treat|out_|stateresponse).*$").cast(pl.Float64).replace(-999, None)
    table = table.select(features, t="treatment", y="out_gavedum")
    return _shifted(table, (pl.col("years") >= 8).fill_null(False), seed)


def _starbucks(data: Path, seed: int) -> Problem:
    source, target = (
        _two_arms(pl.read_csv(data / f"starbucks/{part}.csv"), "Promotion", "No", "Yes", "purchase")
        for part in ("train", "test")
    )
    return _experiment(source.drop("ID"), target.drop("ID"), seed)


def _information(data: Path, seed: int) -> Problem:
    source, target = (
        pl.read_csv(data / f"information/{part}.csv.gz", infer_schema_length=None)
        .with_columns(t=pl.col("TREATMENT").cast(pl.Int8), y="PURCHASE")
        .drop("TREATMENT", "PURCHASE", "UNIQUE_ID")
        for part in ("train", "valid")
    )
    return _experiment(source, target, seed)


def _invest_email(data: Path, seed: int) -> Problem:
    """Learn from the targeted log; be judged on other people in its randomised twin."""
    log, twin = (
        pl.read_csv(data / f"invest_email/invest_email_{part}.csv", infer_schema_length=None)
        .rename({"em2": "t", "converted": "y"})
        .drop("em1", "em3")
        for part in ("biased", "rnd")
    )
    held = np.arange(len(log)) % 3 == 0
    return Problem(
        log.filter(~held).sample(fraction=0.8, seed=seed), {"shifted": twin.filter(held)}
    )


def _semi_synthetic(table: pl.DataFrame) -> Problem:
    held = _fixed_test_rows(len(table))
    return Problem(table.filter(~held), {"same": table.filter(held)})


def _ihdp(data: Path, seed: int) -> Problem:
    names = ["t", "y", "other", "mu0", "mu1", *(f"x{j}" for j in range(1, 26))]
    path = data / f"ihdp/ihdp_npci_{seed}.csv"
    table = pl.read_csv(path, has_header=False, new_columns=names, infer_schema_length=None)
    truth = pl.col("mu1") - pl.col("mu0")
    return _semi_synthetic(table.with_columns(truth=truth).drop("other", "mu0", "mu1"))


def _acic(data: Path, seed: int) -> Problem:
    features = pl.read_csv(data / "acic2016/x.csv", infer_schema_length=None)
    drawn = pl.read_csv(data / f"acic2016/zymu_{seed}.csv").select(
        t="z",
        y=pl.when(pl.col("z") == 1).then("y1").otherwise("y0"),
        truth=pl.col("mu1") - pl.col("mu0"),
    )
    return _semi_synthetic(features.hstack(drawn))


EXPERIMENTS: dict[str, Callable[[Path, int], Problem]] = {
    "hillstrom-women": _hillstrom("Womens E-Mail", pl.col("zip_code") == "Urban"),
    "hillstrom-men": _hillstrom("Mens E-Mail", pl.col("zip_code") == "Urban"),
    "voting": _voting,
    "charity": _charity,
    "starbucks": _starbucks,
    "invest-email": _invest_email,
    "information": _information,
}
SEMI_SYNTHETIC: dict[str, Callable[[Path, int], Problem]] = {"ihdp": _ihdp, "acic": _acic}
DRAWN = development.FAMILIES | unopened.FAMILIES


def load(name: str, seed: int, data: Path | None) -> Problem:
    if name in WORLDS:
        return world(name, seed)
    if name in DRAWN:
        return DRAWN[name].draw(seed, data)
    return (EXPERIMENTS | SEMI_SYNTHETIC)[name](data, seed)


def seeds(name: str) -> range:
    """A seed for each recipe of a drawn family; ten for the sets of IHDP; else five."""
    if name in DRAWN:
        return range(1, len(DRAWN[name].recipes) + 1)
    return range(1, 11 if name == "ihdp" else 6)


DEVELOPMENT = [(name, seed) for name in development.FAMILIES for seed in seeds(name)]
UNOPENED = [(name, seed) for name in unopened.FAMILIES for seed in seeds(name)]
