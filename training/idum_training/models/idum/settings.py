"""The settings of the model `idum-paper`."""

from dataclasses import dataclass
from typing import Literal

from idum_training.models.discrepancy import Discrepancy
from idum_training.models.settings import BalancingSettings, WidthSettings, within


@dataclass(frozen=True)
class ObjectiveSettings(WidthSettings):
    """The terms of Eq. 15. The paper's ablations switch off `invariance`, `mask` and `balance`."""

    invariance: bool = True
    """Use the losses on the probability of necessity and sufficiency (PNS)."""
    mask: bool = True
    balance: float = within(0.01, 0)
    """The weight of the distance between the arms' representations."""
    discrepancy: Discrepancy = "mmd"
    monotonicity: float = within(1.0, 0)
    monotonicity_sign: Literal["agreement", "printed"] = "agreement"
    separability: float = within(0.01, 0)
    margin: float = within(0.7, 0)
    """The distance between the two codes below which separability is penalised."""
    kl: float = within(0.01, 0)
    keep: float = within(0.6, 1e-6, 1)
    """The share of the code's dimensions that the mask draws."""
    temperature: float = within(0.5, 0.01)
    shared_mask: bool = False
    """The necessity code takes the sufficiency code's mask. In Eq. 12 it draws its own."""
    served_mask: Literal["expected", "top-k"] = "expected"
    sampled_share: float = within(0.5, 1e-6, 1)
    """The part of the sufficiency loss that is taken on the sampled code, not on the served one."""
    regularise_every: int = within(1, 1, 1024)
    """The PNS and balancing terms cost more than the rest of a step, so they may skip steps."""


@dataclass(frozen=True)
class IdumSettings(BalancingSettings, ObjectiveSettings):
    """For the network that is fitted to the log's own rows, which can carry balancing weights."""
