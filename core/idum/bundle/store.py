"""A folder of bundles, and which of them is current."""

import math
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from idum.bundle.arms import find_arm, scored_arms
from idum.bundle.files import MANIFEST, Bundle, read_bundle, read_manifest
from idum.bundle.manifest import Manifest
from idum.errors import Conflict, IdumError, listed, quoted
from idum.features.schema import Feature
from idum.tables import find_column
from idum.tables.dates import SERIAL_DAYS
from idum.tables.values import TRUTH, folded, number

PROMOTED = "promoted.txt"
"""The promoted versions, one on a line; the last is current."""
FIRST_LIKELY_DAY = 1_000
"""A smaller number is a count of days since some event, and not since 1970."""


class Store:
    """A folder with one bundle for each version, and a record of which were promoted."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def versions(self) -> list[str]:
        """Oldest first."""
        return sorted(path.parent.name for path in self.root.glob(f"[!.]*/{MANIFEST}"))

    def current(self) -> str | None:
        """The last version promoted. Until one is, the oldest: a copied bundle just works."""
        return next(reversed(self._promoted()), None)

    def promotion(self) -> tuple[str | None, float]:
        """The current version, and when it became so."""
        path = self.root / PROMOTED
        if not path.exists():
            return self.current(), 0.0
        with path.open() as file:  # Opened once, so that both are of the same promotion.
            current = next(reversed(file.read().splitlines()), None)
            return current, os.fstat(file.fileno()).st_mtime

    def open(self, version: str | None = None) -> Bundle:
        """A version, or the current one. The store may also be a single bundle's folder."""
        if (self.root / MANIFEST).exists():
            alone = read_bundle(self.root)
            if version in (None, alone.manifest.version):
                return alone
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
        with self._lock():
            for abandoned in self.root.glob(".draft-*"):  # Of a run that was killed here.
                shutil.rmtree(abandoned)
            with TemporaryDirectory(dir=self.root, prefix=".draft-") as scratch:
                (draft := Path(scratch, manifest.version)).mkdir()
                described = {MANIFEST: manifest.model_dump_json(indent=1).encode()}
                for name, content in {**files, **described}.items():
                    _write_durably(draft / name, content)
                promoted = self._promoted()
                if promoted and not (self.root / PROMOTED).exists():
                    self._record(promoted)  # Else an older name could take over as current.
                draft.rename(self.root / manifest.version)
            if not promoted:
                with suppress(OSError):  # Without the record, the only bundle is current anyway.
                    self._record([manifest.version])
        return self.open(manifest.version)

    def promote(self, version: str, force: bool = False) -> None:
        """Unless forced, a model that today's callers could not use is refused."""
        new = self.open(version).manifest
        with self._lock():
            promoted = self._promoted()
            if not force:
                current = read_manifest(self.root / promoted[-1])
                check_compatible(current, new, scored_arms(current))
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


def check_compatible(old: Manifest, new: Manifest, arms: Sequence[str]) -> None:
    """Whoever calls `old` for these arms must be able to call `new` in the same way."""
    known = {feature.name: feature for feature in old.features}
    sent = {f.name: known[name] for f in new.features if (name := find_column(f.name, known))}
    problems = []
    if dropped := [arm for arm in arms if find_arm(new, arm) is None]:
        problems.append(f"it drops the arm {listed(dropped)}")
    if needed := [
        f.name
        for f in new.features
        if not f.optional and (f.name not in sent or sent[f.name].optional)
    ]:
        problems.append(f"it needs {listed(needed)}, which callers need not send today")
    if numeric := [
        f.name
        for f in new.features
        if f.kind == "number" and not _sent_as_numbers(sent.get(f.name, f))
    ]:
        problems.append(f"it needs numbers for {listed(numeric)}, where callers send categories")
    if changed := [f.name for f in new.features if f.name in sent and _misread(sent[f.name], f)]:
        problems.append(f"it would misread what callers send for {listed(changed)}")
    if new.outcome_kind != old.outcome_kind:
        problems.append(
            f"its outcome {quoted(new.outcome)} is of another kind than {quoted(old.outcome)}"
        )
    if new.lower_is_better != old.lower_is_better:
        problems.append("one is to lower its outcome, and the other to raise it")
    if problems:
        raise Conflict(
            f"Model {new.version} cannot stand in for {old.version}: "
            f"{'; '.join(problems)}. If callers are ready, force it (--force)."
        )


def _sent_as_numbers(feature: Feature) -> bool:
    """Y and N are numbers too, though a model may hold them as categories."""
    return all(folded(category) in TRUTH for category in feature.categories)


def _misread(old: Feature, new: Feature) -> bool:
    """Values that suit `old` would pass for others, with no error: 40 as a date, or as "other"."""
    if old.kind == "category":
        return False
    if new.kind == "category":
        return not new.bands and not any(map(_is_number, new.categories))
    if old.date == new.date:
        return False
    # An export may hold dates as days since 1970, so a plain number can stand for a date.
    days = (new if old.date else old).example
    return not (isinstance(days, float) and FIRST_LIKELY_DAY <= abs(days) < SERIAL_DAYS[0])


def _is_number(text: str) -> bool:
    try:
        return not math.isnan(number(text))
    except IdumError:
        return False


def _write_durably(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
