"""Everything that a model is fitted from, on the device that fits it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from idum.arrays import Floats, Integers, Matrix
from idum_training.data.log import Log
from idum_training.models.baselines.global_balance import balancing_weights
from idum_training.models.inputs import Inputs
from idum_training.models.learner import Batch, NetworkSpec
from idum_training.models.link import Link
from idum_training.models.settings import Hyper
from idum_training.nuisance.estimates import Nuisance
from idum_training.nuisance.trees import OutcomeForest


@dataclass(frozen=True)
class FitContext:
    log: Log
    """With the features of the served model alone."""
    nuisance: Nuisance
    fold: Integers
    hyper: Hyper
    device: torch.device
    seed: int
    hidden_confounders: bool
    """The nuisance models saw columns that the served model does not."""
    target: Matrix | None = None
    """Unlabelled users that the model is meant for."""

    @cached_property
    def task(self) -> NetworkSpec:
        log = self.log
        inputs, link = Inputs(log.x, log.categorical).to(self.device), Link.of(log.y)
        noise = float(self.nuisance.outcome_residual.std() / link.spread)
        return NetworkSpec(
            inputs, link, len(log.arms.sizes), len(log.y), int(self.fold.max()) + 1, noise
        )

    @cached_property
    def data(self) -> Batch:
        """Rows weigh the same, unless that would let a hidden confounder pass for an effect."""
        plain = not self.hidden_confounders and self.log.logged is None
        return {
            "x": self.task.inputs.of(self.log.x),
            "arm": self.tensor(self.log.arm),
            "y": self.tensor(self.log.y),
            "fold": self.tensor(self.fold),
            "weight": self.tensor(np.ones(len(self.fold)) if plain else self.nuisance.overlap),
        }

    @cached_property
    def forest(self) -> OutcomeForest:
        """Trees on the served features and on these folds."""
        if not self.hidden_confounders:
            return self.nuisance.forest
        log, weight = self.log, None if self.nuisance.randomised else self.nuisance.overlap
        return OutcomeForest.fit(
            log.x, log.categorical, log.arm, log.y, self.fold, self.seed, weight
        )

    @cached_property
    def gains(self) -> Floats:
        """[members, features]: how much those trees gained from each feature."""
        return self.forest.forest.gains()[:, : len(self.log.features)]

    @cached_property
    def balancing(self) -> Tensor:
        """Global balancing weights if they are asked for, else 1."""
        if not self.hyper.global_balance:
            return torch.ones(len(self.fold), device=self.device)
        return balancing_weights(self.data["x"], self.hyper)

    def tensor(self, array: NDArray[np.generic]) -> Tensor:
        return torch.tensor(
            array,
            dtype=torch.long if array.dtype.kind == "i" else torch.float32,
            device=self.device,
        )
