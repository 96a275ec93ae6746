"""A bundle: one folder that holds a model, its manifest and its report. It is never changed."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from idum.bundle.manifest import FORMAT, Manifest
from idum.errors import IdumError, explained, quoted

MODEL = "model.onnx"
MANIFEST = "manifest.json"
REPORT = "report.html"
HELD_OUT = "held_out.parquet"
FINGERPRINTS = "fingerprints.parquet"
LINEAGE = "lineage.json"
INPUT = "features"
OUTPUTS = ("baseline", "uplift", "novelty", "support", "representation", "uncertainty", "cost")
"""`novelty` above 1 is out of distribution; an arm's `support` below 1 rules the arm out.
A graph of format 1 lacks `uncertainty`, and only one that has learnt costs has `cost`."""

REPRESENTATION_AXES = 4


@dataclass(frozen=True)
class Bundle:
    """An opened bundle. `graph` is its ONNX model; `read` gives any other file, checked."""

    path: Path
    manifest: Manifest
    graph: bytes

    def read(self, name: str) -> bytes:
        return _checked(self.path, self.manifest, name)


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_manifest(folder: Path) -> Manifest:
    """A damaged manifest, or one of a later format, is an error that says so."""
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        written = fields.get("format") if isinstance(fields, dict) else None
        if not (isinstance(written, int) and written > FORMAT):
            return Manifest.model_validate(fields)
    except ValidationError as error:
        raise _damaged(folder, f"{MANIFEST}: {explained(error).rstrip('.')}") from None
    except (OSError, ValueError) as error:
        raise _damaged(folder, f"{MANIFEST}: {error}") from None
    raise IdumError(
        f"Bundle {quoted(folder.name)} has format {written}, and this idum reads formats up to "
        f"{FORMAT}. Upgrade idum."
    )


def read_bundle(folder: Path) -> Bundle:
    """The graph is checked against its checksum."""
    manifest = read_manifest(folder)
    return Bundle(folder, manifest, _checked(folder, manifest, MODEL))


def _checked(folder: Path, manifest: Manifest, name: str) -> bytes:
    try:
        content = (folder / name).read_bytes()
    except OSError as error:
        raise _damaged(folder, f"{name}: {error.strerror}") from None
    if checksum(content) != manifest.checksums.get(name):
        raise _damaged(folder, f"{name} does not match its checksum")
    return content


def _damaged(folder: Path, cause: str) -> IdumError:
    return IdumError(f"Bundle {quoted(folder.name)} is damaged ({cause}). Copy or train it again.")
