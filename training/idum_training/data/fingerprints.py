"""Hashes of a log's rows. They put the rows in one order, and tell which a model learnt from."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from idum.arrays import Flags, Floats, Integers, Matrix
from idum.features.schema import Feature
from idum.tables import values
from idum_training.data.arms import Arms

Hashes = NDArray[np.uint64]

CHUNK_ROWS = 2_048
FEWEST_WITNESSES = 10
COPIED_SHARE = 0.9
"""Of the buyers who turn up in both logs, so many have the same arm and outcome only in a copy."""


def hash_rows(x: Matrix) -> Hashes:
    """One hash for each row, which is the same on every machine and in every release."""
    salts = _mixed(np.arange(1, 1 + x.shape[1], dtype=np.uint64))
    hashes = np.empty(len(x), np.uint64)
    for start in range(0, len(x), CHUNK_ROWS):
        chunk = x[start : start + CHUNK_ROWS]
        # Adding 0 makes -0 into 0, and a gap can be any of many NaNs.
        bits = np.where(np.isnan(chunk), np.inf, chunk + 0).astype(np.float32).view(np.uint32)
        hashes[start : start + CHUNK_ROWS] = _mixed(bits + salts).sum(1)
    return hashes


def _mixed(words: Hashes) -> Hashes:
    """SplitMix64's finaliser: each bit of the result depends on every bit of the word."""
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> np.uint64(31)


@dataclass(frozen=True)
class Fingerprints:
    """A log's rows, with no id and no value that can be read back."""

    features: Hashes
    """[rows]: a hash of the features."""
    result: NDArray[np.uint8]
    """[rows]: a hash of the arm and the outcome. It is odd where the outcome is not the usual."""

    @classmethod
    def of(cls, x: Matrix, labels: Sequence[str], arm: Integers, y: Floats) -> Self:
        """`labels` name control and each arm, so another log may have other arms beside them."""
        codes = np.array(
            [xxh3_64_intdigest(values.loosely(name).encode()) for name in labels], "u8"
        )
        result = _mixed(codes[arm] + hash_rows(y[:, None].astype(np.float32))).astype(np.uint8)
        usual = float(y.mean() > 0.5 and np.isin(y, (0, 1)).all())
        return cls(hash_rows(x), result & 0xFE | (y != usual))

    @classmethod
    def of_rows(cls, features: Sequence[Feature], x: Matrix, arms: Arms, y: Floats) -> Self:
        """Ages are left out: one changes with the moment that it is taken at."""
        lasting = [j for j, feature in enumerate(features) if not feature.ageing]
        x = x if len(lasting) == len(features) else x[:, lasting]
        return cls.of(x, arms.lasting_labels, arms.received, y)

    def found_in(self, other: Self) -> Flags:
        """[other's rows]: which may be copies of these rows. All false, unless copying shows.

        Equal features alone prove nothing: users come back, and plain features repeat. A copy shows
        when buyers come back with the very same arm and outcome. Every row with known features is
        then marked, whatever its outcome, so that the rest are an unbiased log.
        """
        ours, theirs = (
            pl.DataFrame(vars(log)).group_by("features", "result").len() for log in (self, other)
        )
        rows = (
            ours.with_columns(alone=pl.col("len").sum().over("features") == 1)
            .filter(pl.col("result") % 2 == 1)
            .join(theirs, on="features", how="semi")
            .join(theirs, on=["features", "result"], how="left", suffix="_there")
            .fill_null(0)
        )
        # Where many users share their features, it is the counts that a copy repeats.
        repeats = (rows.filter("alone")["len_there"] > 0, rows["len_there"] == rows["len"])
        if any(len(r) >= FEWEST_WITNESSES and r.sum() >= COPIED_SHARE * len(r) for r in repeats):
            return np.isin(other.features, self.features)
        return np.zeros(len(other.features), bool)


def write_fingerprints(logs: Sequence[Fingerprints]) -> bytes:
    """The content of `fingerprints.parquet`. Each log stays apart, since users come back."""
    frames = [pl.DataFrame(vars(log)).with_columns(log=index) for index, log in enumerate(logs)]
    file = io.BytesIO()
    pl.concat(frames).sort("log", "features", "result").write_parquet(file)
    return file.getvalue()


def read_fingerprints(content: bytes) -> list[Fingerprints]:
    logs = pl.read_parquet(content).partition_by("log", include_key=False)
    return [Fingerprints(*(column.to_numpy() for column in log)) for log in logs]
