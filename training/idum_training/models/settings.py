"""The settings that several models share. Each model's folder has a `settings.py` with its own.

A field's name is its name in `--set` and in the manifest. A model's class has only the fields
that change that model. docs/models.md gives the reason for each default.
"""

from dataclasses import dataclass, field
from typing import Any


def within(default: float, least: float, most: float = 1e4) -> Any:
    """A field with limits. pydantic checks them from the metadata, and need not be imported."""
    return field(default=default, metadata={"ge": least, "le": most})


@dataclass(frozen=True)
class ModelSettings:
    """What every model has: the settings of the fit loop, and of the screen."""

    learning_rate: float = within(0.01, 1e-6, 1)
    batch: int = within(512, 32, 2**20)
    rounds: int = within(50, 1, 1024)
    """At most. A round is one pass over the rows, held to between 40 and 120 steps."""
    patience: int = within(5, 1, 1024)
    """Stop after this many rounds without a lower held-out loss."""
    ridge: float = within(1e-4, 0)
    """Adam's weight decay."""
    screen: bool = False
    """Leave out the features whose link to the effect changes between environments."""


@dataclass(frozen=True)
class WidthSettings(ModelSettings):
    """For a model with hidden layers."""

    hidden: int = within(32, 1, 1024)
    """The width of the first layer."""
    code: int = within(16, 1, 1024)
    """The width of the representation that the heads read."""


@dataclass(frozen=True)
class BalancingSettings(ModelSettings):
    """For a model whose rows can carry global balancing weights."""

    global_balance: bool = False
    decorrelation: float = within(1.0, 0)
    """How much the features' imbalance counts, against the variance of the weights."""


@dataclass(frozen=True)
class NetworkSettings(BalancingSettings, WidthSettings):
    """For a model with both. The S-learner, TARNet and their like have no others."""
