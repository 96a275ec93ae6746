"""A folder of bundles, and which of them is current."""

import os
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from idum.bundle import MANIFEST, Bundle, Manifest, read_bundle
from idum.errors import IdumError, listed, quoted

PROMOTED = "promoted.txt"
"""The promoted versions, one on a line; the last is current."""


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root

    def versions(self) -> list[str]:
        """Oldest first."""
        return sorted(path.parent.name for path in self.root.glob(f"[!.]*/{MANIFEST}"))

    def current(self) -> str | None:
        """The last version promoted. Until one is, the oldest: a copied bundle just works."""
        return next(reversed(self._promoted()), None)

    def open(self, version: str | None = None) -> Bundle:
        """A version, or the current one. The store may also be a single bundle's folder."""
        if version is None and (self.root / MANIFEST).exists():
            return read_bundle(self.root)
        version = version or self.current()
        if version is None:
            raise IdumError(
                f"There is no model in {quoted(self.root)}. "
                "Make one with `idum train`, or name another folder with --store."
            )
        if version not in self.versions():
            raise IdumError(
                f"There is no version {quoted(version)}. The store has {listed(self.versions())}."
            )
        return read_bundle(self.root / version)

    def check_writable(self) -> None:
        """Refuse, before any work is done, a folder that cannot take a bundle."""
        existing = next(
            path for path in (self.root, *self.root.absolute().parents) if path.exists()
        )
        if (
            not (existing.is_dir() and os.access(existing, os.W_OK))
            or (self.root / MANIFEST).exists()
        ):
            raise IdumError(
                f"A model cannot be added to {quoted(self.root)}. Name another folder with --store."
            )

    def publish(self, manifest: Manifest, files: Mapping[str, bytes]) -> Bundle:
        """Add a bundle, whole or not at all. The first in a store becomes current."""
        self.root.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=self.root, prefix=".draft-") as scratch:
            draft = Path(scratch, manifest.version)
            draft.mkdir()
            for name, content in {
                **files,
                MANIFEST: manifest.model_dump_json(indent=1).encode(),
            }.items():
                _write_durably(draft / name, content)
            with self._lock():
                promoted = self._promoted() or [manifest.version]
                draft.rename(self.root / manifest.version)
                self._record(promoted)
        return self.open(manifest.version)

    def promote(self, version: str) -> None:
        self.open(version)
        with self._lock():
            promoted = self._promoted()
            if promoted[-1] != version:
                self._record([*promoted, version])

    def rollback(self) -> str:
        """Undo the last promotion, and return the version that is current again."""
        with self._lock():
            earlier = self._promoted()[:-1]
            if not earlier:
                raise IdumError("No earlier model was current, so there is none to roll back to.")
            self.open(earlier[-1])
            self._record(earlier)
        return earlier[-1]

    def _promoted(self) -> list[str]:
        path = self.root / PROMOTED
        return path.read_text().splitlines() if path.exists() else self.versions()[:1]

    def _record(self, promoted: list[str]) -> None:
        draft = self.root / f".{PROMOTED}"
        _write_durably(draft, "".join(f"{version}\n" for version in promoted).encode())
        draft.replace(self.root / PROMOTED)

    def _lock(self) -> FileLock:
        return FileLock(self.root / ".lock")


def _write_durably(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
