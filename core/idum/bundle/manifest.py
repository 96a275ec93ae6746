"""The manifest of a bundle, as `manifest.json` stores it and `GET /model` gives it."""

from datetime import datetime
from typing import Literal, NotRequired, TypedDict

from pydantic import BaseModel, ConfigDict, with_config

from idum.bundle.drift_reference import Channel
from idum.features.schema import Feature
from idum.metrics.results import Validation

FORMAT = 2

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
    cost: NotRequired[str | None]
    cluster: NotRequired[str | None]
    randomised: NotRequired[bool | None]
    lower_is_better: NotRequired[bool]
    amounts: NotRequired[dict[str, float] | None]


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
    amounts: dict[str, float] | None = None
    """If the arms are sizes of one offer: each one's amount, and those of other named sizes."""
    largest_amount: float | None = None
    """The most that any row of the log got. No larger size can be offered."""
    outcome: str
    outcome_kind: OutcomeKind
    lower_is_better: bool = False
    """The outcome is such as churn. Uplift is then its fall; the baseline is still its level."""
    cost_errors: dict[str, float] | None = None
    """For each arm whose cost was learnt: the relative standard error of what the model says that
    the arm costs in all, among the users who gain most by it."""
    seed: int
    settings: TrainingSettings
    rows: int
    data_sha256: str
    validation: Validation
    drift: tuple[Channel, ...]
    checksums: dict[str, str]
    """SHA-256 of each other file in the folder."""
