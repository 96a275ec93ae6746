"""False alarms, detection and speed, beside Evidently's defaults on the same windows."""

import argparse
import os
import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

from benchmarks.drift.overhead import overhead
from benchmarks.markdown import print_table
from idum.drift import offline
from idum.model import Model
from idum.tables import Table
from idum_training import simulate, train
from idum_training.simulation.targeted import CAUSES

os.environ["DO_NOT_TRACK"] = "1"  # Evidently reads it on import.
from evidently import Report
from evidently.presets import DataDriftPreset

Rows = Iterator[Sequence[str]]
TRAINING_USERS, SEED = 60_000, 1


@dataclass(frozen=True)
class Setting:
    """A model, its training users, and a pool of later users to draw windows from."""

    name: str
    model: Model
    reference: pl.DataFrame
    pool: pl.DataFrame

    @classmethod
    def of(
        cls, name: str, log: pl.DataFrame, later: pl.DataFrame, store: str, **roles: object
    ) -> Setting:
        model = train(log, **roles, store=store)
        features = [feature.name for feature in model.manifest.features]
        return cls(name, model, log.select(features), later.select(features))

    def window(self, rows: int, number: int) -> pl.DataFrame:
        """With replacement only where the pool is too small."""
        return self.pool.sample(
            rows, with_replacement=rows > len(self.pool), shuffle=True, seed=number
        )

    def ours(self, users: pl.DataFrame) -> tuple[str, set[str]]:
        result = offline.report(
            self.model.manifest, offline.count_table(self.model.scorer, Table(users))
        )
        return result["status"], {
            name for name, row in result["features"].items() if row["drifted"]
        }

    def evidently(self, users: pl.DataFrame) -> tuple[bool, set[str]]:
        """Whether it calls the whole table drifted (half its columns), and the columns that
        it flags.
        """
        report = Report([DataDriftPreset()], include_tests=True)
        tests = report.run(users.to_pandas(), self.reference.to_pandas()).dict()["tests"]
        failed = {
            test["metric_config"]["params"].get("column")
            for test in tests
            if test["status"] == "FAIL"
        }
        return None in failed, failed - {None}


def false_alarms(settings: Sequence[Setting], peer_trials: int) -> Rows:
    yield [
        "Data",
        "Window",
        "idum: not `stable`",
        "Evidently: a column flagged",
        "Evidently: the table flagged",
    ]
    for setting in settings:
        for rows, trials in ((200, 500), (2_000, 300), (20_000, 100), (1_000_000, 5)):
            window = partial(setting.window, rows)
            ours = sum(setting.ours(window(n))[0] != "stable" for n in range(trials))
            theirs = [
                setting.evidently(window(n)) for n in range(peer_trials if rows <= 20_000 else 0)
            ]
            flags = [
                f"{sum(bool(found[part]) for found in theirs)} of {len(theirs)}" if theirs else ""
                for part in (1, 0)
            ]
            yield [setting.name, f"{rows:,}", f"{ours} of {trials}", *flags]


def detection(setting: Setting, peer_trials: int) -> Rows:
    """The world's features are long-tailed, so a shift is of 0.3 of the normal behind each."""
    order = np.random.default_rng(SEED).permutation(len(setting.pool.columns))
    driver, noise = f"x{order[4]}", f"x{order[CAUSES]}"

    def shifted(column: str, number: int) -> pl.DataFrame:
        users, known = setting.window(1_000, number), setting.pool[column].sort()
        rng = np.random.default_rng(number)
        rank = (
            known.search_sorted(users[column], "left")
            + rng.random(len(users))
            * (
                known.search_sorted(users[column], "right")
                - known.search_sorted(users[column], "left")
            )
        ).to_numpy()
        places = ndtr(ndtri(rank / len(known)) + 0.3) * len(known)
        return users.with_columns(known.gather(places.astype(int).clip(0, len(known) - 1)))

    def cents(number: int) -> pl.DataFrame:
        users = setting.window(1_000, number)
        return pl.concat([users[:800], users[800:].with_columns(pl.col(driver) * 100)])

    yield [
        "Change, in a window of 1,000",
        "idum",
        "Evidently: that column flagged",
        "Evidently: the table flagged",
    ]
    for name, column, make, wanted in (
        (
            "0.3 sd in a driver of uplift: `drifted`, and named",
            driver,
            partial(shifted, driver),
            True,
        ),
        ("0.3 sd in a noise feature: `drifted`", noise, partial(shifted, noise), False),
        ("The last 200 users in cents: `drifted`, and named", driver, cents, True),
    ):
        found = [setting.ours(make(n)) for n in range(200)]
        ours = sum(
            status == "drifted" and (column in named or not wanted) for status, named in found
        )
        theirs = [setting.evidently(make(n)) for n in range(peer_trials)]
        yield [
            name,
            f"{ours} of 200",
            f"{sum(column in named for _, named in theirs)} of {peer_trials}",
            f"{sum(whole for whole, _ in theirs)} of {peer_trials}",
        ]


def speed(settings: Sequence[Setting]) -> Rows:
    yield ["A million rows of", "idum", "Evidently", "Ratio"]
    for setting in settings:
        users, seconds = setting.window(1_000_000, 0), []
        for judge in (setting.ours, setting.evidently):
            started = time.perf_counter()
            judge(users)
            seconds.append(time.perf_counter() - started)
        yield [setting.name, *(f"{s:.1f} s" for s in seconds), f"{seconds[1] / seconds[0]:.1f}"]


parser = argparse.ArgumentParser(prog="python -m benchmarks.drift", description=__doc__)
parser.add_argument("--data", type=Path, help="the folder that holds hillstrom/hillstrom.csv")
parser.add_argument(
    "--peer-trials", type=int, default=2, help="windows of each kind for Evidently, which is slow"
)
parser.add_argument(
    "--table", action="append", choices=["detection", "false-alarms", "overhead", "speed"]
)
arguments = parser.parse_args()
warnings.simplefilter("ignore")
with TemporaryDirectory() as store:
    log, later = (
        simulate("lazada-like", users, seed=SEED, draw=draw).log
        for draw, users in enumerate((TRAINING_USERS, 1_000_000))
    )
    settings = [
        Setting.of(
            "83 features",
            log,
            later,
            store,
            treatment="coupon",
            control="none",
            outcome="bought",
            id="user_id",
            environment="week",
        )
    ]
    if arguments.data:
        halves = pl.read_csv(
            arguments.data / "hillstrom/hillstrom.csv", infer_schema_length=None
        ).sample(fraction=1, shuffle=True, seed=SEED)
        roles = {
            "treatment": "segment",
            "control": "No E-Mail",
            "outcome": "visit",
            "ignore": ["conversion", "spend"],
        }
        settings.append(Setting.of("Hillstrom", halves[:32_000], halves[32_000:], store, **roles))
    tables = {
        "detection": detection(settings[0], arguments.peer_trials),
        "false-alarms": false_alarms(settings, arguments.peer_trials),
        "overhead": overhead(settings[0].model, settings[0].pool),
        "speed": speed(settings),
    }
    for name in arguments.table or tables:
        print_table(name, tables[name])
