"""A bundle: one folder that holds a model, its manifest and its report. It is never changed."""

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, NotRequired

from pydantic import BaseModel, ConfigDict, ValidationError, with_config
from typing_extensions import TypedDict

from idum.drift.reference import Channel
from idum.errors import IdumError, explained, quoted
from idum.features import Feature
from idum.metrics.results import Validation

FORMAT = 2
MODEL, MANIFEST, REPORT = "model.onnx", "manifest.json", "report.html"
HELD_OUT, FINGERPRINTS = "held_out.parquet", "fingerprints.parquet"
INPUT = "features"
OUTPUTS = ("baseline", "uplift", "novelty", "support", "representation")
"""`novelty` above 1 is out of distribution; an arm's `support` below 1 rules the arm out."""

REPRESENTATION_AXES = 4

OutcomeKind = Literal["binary", "amount"]


class LogColumns(TypedDict):
    """The column flags that `train` was given, as the log spells them."""

    treatment: str
    outcome: str
    control: str
    id: str | None
    environment: str | None
    propensity: str | None
    ignore: list[str]
    categorical: list[str]
    keep: list[str]
    cluster: NotRequired[str | None]
    randomised: NotRequired[bool | None]
    lower_is_better: NotRequired[bool]


@with_config(ConfigDict(extra="allow"))
class TrainingSettings(TypedDict):
    """Beside these it holds the model's own settings, as `--set` names them."""

    columns: LogColumns
    device: str


class Manifest(BaseModel):
    """What a bundle's model reads and predicts, how it was trained, and how well it did."""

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
    lower_is_better: bool = False
    """The outcome is such as churn. Uplift is then its fall; the baseline is still its level."""
    seed: int
    settings: TrainingSettings
    rows: int
    data_sha256: str
    validation: Validation
    drift: tuple[Channel, ...]
    checksums: dict[str, str]
    """SHA-256 of each other file in the folder."""


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest
    graph: bytes

    def read(self, name: str) -> bytes:
        return _checked(self.path, self.manifest, name)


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
