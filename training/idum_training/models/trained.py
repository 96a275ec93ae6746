"""What fitting any model gives: a network to serve, and held-out predictions to judge it by."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from idum.arrays import Floats
from idum_training.models.fit import out_of_fold
from idum_training.models.learner import Batch, Learner


@dataclass(frozen=True)
class Trained:
    network: nn.Module
    """It takes [rows, columns] to each arm's outcome [rows, 1 + arms], control first, and to the
    standard deviation of each uplift's error [rows, arms]."""
    held_out: Floats
    """[rows, 1 + arms]: each row's outcomes, as predicted without its fold."""

    @classmethod
    def of_members(cls, learner: Learner, data: Batch) -> Trained:
        return cls(Averaged(learner), out_of_fold(learner, data).double().cpu().numpy())


class Averaged(nn.Module):
    """The mean of a learner's members, with the jackknife's standard error."""

    def __init__(self, learner: Learner) -> None:
        super().__init__()
        self.learner = learner

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        outcomes = self.learner(x)
        uplift = outcomes[..., 1:] - outcomes[..., :1]
        variance = (len(uplift) - 1) * (uplift - uplift.mean(0)).square().mean(0)
        return outcomes.mean(0), torch.sqrt(variance + 1e-12)
