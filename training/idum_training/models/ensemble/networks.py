"""The two IDUM networks that the default model blends."""

from torch import Tensor

from idum_training.models.idum.basis import Basis
from idum_training.models.idum.network import Idum
from idum_training.models.idum.settings import IdumSettings
from idum_training.models.learner import Batch, NetworkSpec


class Likelihood(Idum):
    """A baseline tower and an effect tower, added before the link and fitted to the outcomes."""

    towers = 2

    def predict(self, code: Tensor) -> Tensor:
        baseline, effect = self.heads(code).mT.chunk(2)
        return (baseline[:, :1] + (effect - effect[:, :1]) * 0.5).mT


class Student(Idum):
    """A network that is distilled from the teachers: its heads give the uplift itself."""

    level: Tensor

    def __init__(
        self,
        spec: NetworkSpec,
        settings: IdumSettings,
        basis: Basis,
        penalty_factors: Tensor,
        level: Tensor,
        scale: float,
    ) -> None:
        """`level` and `scale` are the mean and spread of the teacher's uplift."""
        super().__init__(spec, settings, basis, penalty_factors)
        self.register_buffer("level", level)
        self.scale = scale

    def predict(self, code: Tensor) -> Tensor:
        heads = self.heads(code).mT
        return (heads - heads[:, :1]).mT

    def forward(self, x: Tensor) -> Tensor:
        return (self.level[:, None] + self.scale * self.raw(x).mT).mT

    def errors(self, raw: Tensor, batch: Batch) -> Tensor:
        return (raw - (batch["teacher"].transpose(0, 1) - self.level) / self.scale).square().mean(2)
