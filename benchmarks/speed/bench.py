"""What the tables share: a folder of inputs, made once, and a way to take turns."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

import idum
from benchmarks.commands import IDUM, Run, run
from idum_training import simulate

WORLD, SEED = "lazada-like", 7
PEERS = Path(__file__).with_name("peers")
COLUMNS = ["--treatment=coupon", "--control=none", "--outcome=bought", "--id=user_id"]


@dataclass
class Bench:
    folder: Path
    mlserver: Path
    rounds: int
    seconds: int

    def file(self, rows: int, suffix: str = "parquet", draw: int = 0) -> Path:
        path = self.folder / f"{rows}-{draw}.{suffix}"
        if not path.exists():
            log = simulate(WORLD, rows, seed=SEED, draw=draw).log.drop("week")
            getattr(log, f"write_{suffix}")(path)
        return path

    def users(self, rows: int) -> pl.DataFrame:
        return pl.read_parquet(self.file(rows, draw=1)).drop("coupon", "bought")

    @cached_property
    def model(self) -> idum.Model:
        """The default model, of 83 features."""
        if not (self.folder / "models").exists():
            self.idum("train", self.file(100_000), *COLUMNS)
        return idum.load(self.folder / "models")

    def idum(self, *arguments: object, **variables: str) -> Run:
        return run(*IDUM, *arguments, cwd=self.folder, **variables)

    def in_turn[Result](
        self, sides: Mapping[str, Callable[[], Result]], times: int = 0
    ) -> dict[str, list[Result]]:
        """Every side once, then every side again, so that a slow minute falls on all alike."""
        rounds = [
            {name: side() for name, side in sides.items()} for _ in range(times or self.rounds)
        ]
        return {name: [each[name] for each in rounds] for name in sides}

    def timed(self, sides: Mapping[str, Callable[[], object]]) -> dict[str, float]:
        """Each side's median seconds."""
        times = self.in_turn({name: lambda s=side: seconds_of(s) for name, side in sides.items()})
        return {name: statistics.median(each) for name, each in times.items()}


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def median[Result](results: list[Result], field: str) -> float:
    return statistics.median(getattr(result, field) for result in results)
