"""The settings of the default model, `idum`."""

from dataclasses import dataclass

from idum_training.models.idum.settings import IdumSettings
from idum_training.models.settings import within


@dataclass(frozen=True)
class EnsembleSettings(IdumSettings):
    """Other defaults for some of IDUM's settings, then a switch for each part that is added."""

    rounds: int = within(20, 1, 1024)
    patience: int = within(3, 1, 1024)
    ridge: float = within(1e-7, 0)
    screen: bool = True
    hidden: int = within(16, 1, 1024)
    code: int = within(8, 1, 1024)
    monotonicity: float = within(0.01, 0)
    shared_mask: bool = True
    kl: float = within(0.002, 0)
    sampled_share: float = within(0.1, 1e-6, 1)
    regularise_every: int = within(8, 1, 1024)
    sparsity: float = within(0.3, 0)

    shapes: bool = True
    """Read curves and products of the leading columns."""
    trees: bool = True
    """Use the teacher of boosted trees on the outcome."""
    steps: bool = True
    """Use the teacher of boosted trees on the effect, and read its best splits."""
    regression: bool = True
    """Use the teacher that is a sparse regression."""
    quantiles: int = within(8, 0, 64)
    """How many piecewise-linear bins of each leading number the student reads."""
    calibrate: bool = True
    """Weigh the sources, and shift each arm, by held-out R-loss."""
