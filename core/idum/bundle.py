"""A bundle: one folder that holds a model, its manifest and its report. It is never changed."""

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from idum.errors import IdumError, explained, quoted
from idum.features import Feature

FORMAT = 1
MODEL, MANIFEST, REPORT = "model.onnx", "manifest.json", "report.html"
INPUT = "features"
OUTPUTS = ("baseline", "uplift", "novelty", "support")
"""`novelty` above 1 is out of distribution; an arm's `support` below 1 rules the arm out."""

OutcomeKind = Literal["binary", "amount"]


class Manifest(BaseModel):
    format: int = FORMAT
    version: str
    created: datetime
    model: str
    features: tuple[Feature, ...]
    treatment: str
    control: str
    arms: tuple[str, ...]
    outcome: str
    outcome_kind: OutcomeKind
    seed: int
    settings: dict[str, Any]
    rows: int
    data_sha256: str
    validation: dict[str, Any]
    checksums: dict[str, str]
    """SHA-256 of each other file in the folder."""


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest
    graph: bytes


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_manifest(folder: Path) -> Manifest:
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
    manifest = read_manifest(folder)
    try:
        graph = (folder / MODEL).read_bytes()
    except OSError as error:
        raise _damaged(folder, f"{MODEL}: {error.strerror}") from None
    if checksum(graph) != manifest.checksums.get(MODEL):
        raise _damaged(folder, f"{MODEL} does not match its checksum")
    return Bundle(folder, manifest, graph)


def _damaged(folder: Path, cause: str) -> IdumError:
    return IdumError(f"Bundle {quoted(folder.name)} is damaged ({cause}). Copy or train it again.")
