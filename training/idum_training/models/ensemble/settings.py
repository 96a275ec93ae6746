"""The settings of the default model, `idum`."""

from dataclasses import dataclass

from idum_training.models.idum.settings import ObjectiveSettings
from idum_training.models.settings import within


@dataclass(frozen=True)
class EnsembleSettings(ObjectiveSettings):
    """Other defaults for the served IDUM network, then a switch for each optional teacher."""

    batch: int = within(256, 32, 2**20)
    rounds: int = within(7, 1, 1024)
    patience: int = within(3, 1, 1024)
    ridge: float = within(1e-6, 0)
    screen: bool = True
    hidden: int = within(64, 1, 1024)
    code: int = within(16, 1, 1024)
    monotonicity: float = within(0.01, 0)
    shared_mask: bool = True
    kl: float = within(0.002, 0)
    sampled_share: float = within(0.1, 1e-6, 1)
    regularise_every: int = within(8, 1, 1024)

    trees: bool = True
    """Use the teacher of boosted trees on the effect."""
    gaussian_process: bool = True
    """Use a Gaussian process as a teacher, on a small log of amounts."""
