"""A bundle's `lineage.json`: the logs that its model learnt from, and how it compared.

It is kept out of the manifest, since it names files, and the service shows the manifest to callers.
"""

import hashlib
import os
from pathlib import Path
from typing import Self, TypedDict

from pydantic import BaseModel

from idum.bundle.files import LINEAGE, Bundle
from idum.metrics.intervals import Interval
from idum.tables import Table


class LogFile(BaseModel):
    """A log that `train` was given. One that was a frame in memory has no path."""

    path: Path | None = None
    from_store: Path | None = None
    """The same path from the store's folder, for when the two have been moved together."""
    sha256: str = ""
    encoding: str | None = None
    last_decided: int | None = None
    """For a campaign's export: when its last row was decided, in milliseconds since 1970."""

    @classmethod
    def of(cls, table: Table, store: Path) -> Self:
        if table.path is None:
            return cls()
        path = table.path.resolve()
        return cls(
            path=path,
            from_store=Path(os.path.relpath(path, store.resolve())),
            sha256=file_checksum(path),
            encoding=table.encoding,
        )

    def places(self, store: Path) -> list[Path]:
        """Those of its two paths at which there is now a file."""
        if self.path is None or self.from_store is None:
            return []
        paths = dict.fromkeys([self.path, (store / self.from_store).resolve()])
        return [path for path in paths if path.exists()]

    def find(self, store: Path) -> Path | None:
        """Where the file is now. None if it has moved or changed."""
        return next((p for p in self.places(store) if file_checksum(p) == self.sha256), None)


class Period(TypedDict):
    """One log, or one week of a long campaign."""

    name: str
    rows: int
    weight: float
    """From 0 to 1: how much it still counts as evidence of today's effect."""


class HeadToHead(TypedDict):
    """A model against the current one, on rows that neither learnt from."""

    against: str
    rows: int
    improvement: Interval
    """The fall in the mean squared error of the uplift. Above 0, the model is the better."""


class Lineage(BaseModel):
    files: list[LogFile]
    """Oldest first."""
    campaigns: dict[str, int] = {}
    """Those that `retrain` read from the ledger, each with its `last_decided`."""
    before_files: list[str] = []
    """Those of the campaigns that are older than the files."""
    periods: list[Period] = []
    inputs: str | None = None
    """For a retrained model: a hash of all that it was made from."""
    comparison: HeadToHead | None = None
    """By its out-of-fold predictions, with the model that was current when it was trained."""

    @classmethod
    def of(cls, bundle: Bundle) -> Self | None:
        """None for a bundle of format 1."""
        if LINEAGE not in bundle.manifest.checksums:
            return None
        return cls.model_validate_json(bundle.read(LINEAGE))


def file_checksum(path: Path) -> str:
    """Of a file, or of the files in a folder that are not hidden."""
    parts = sorted(path.rglob("[!._]*")) if path.is_dir() else [path]
    digest = hashlib.sha256()
    for part in filter(Path.is_file, parts):
        with part.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
