"""The settings of the baselines that differ from `NetworkSettings`."""

from dataclasses import dataclass

from idum_training.models.discrepancy import Discrepancy
from idum_training.models.settings import (
    BalancingSettings,
    NetworkSettings,
    WidthSettings,
    within,
)


@dataclass(frozen=True)
class CfrnetSettings(NetworkSettings):
    """CFRNet adds a penalty on the distance between the arms."""

    balance: float = within(0.01, 0)
    """The weight of the distance between the arms' representations."""
    discrepancy: Discrepancy = "mmd"


@dataclass(frozen=True)
class WassersteinCfrnetSettings(CfrnetSettings):
    """The same, with another default distance."""

    discrepancy: Discrepancy = "wasserstein"


@dataclass(frozen=True)
class TeedSettings(WidthSettings):
    """TEED weighs rows by the target's users, so it has no balancing weights."""


@dataclass(frozen=True)
class GbrSettings(BalancingSettings):
    """GBR is linear, so it has no widths."""

    global_balance: bool = True


@dataclass(frozen=True)
class DgbrSettings(WidthSettings):
    """DGBR always balances its own code, so it has no `global_balance` to switch."""

    decorrelation: float = within(1.0, 0)
    reconstruction: float = within(0.1, 0)
    """The weight of the autoencoder's loss."""
    sparsity: float = within(1.5, 0)
    """The weight of the group lasso on the first layer."""
