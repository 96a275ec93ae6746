"""Everything that a model is fitted from, on the device that fits it."""

from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from idum.arrays import Integers, Matrix
from idum_training.data.log import Log
from idum_training.models.global_balance import balancing_weights
from idum_training.models.inputs import Inputs
from idum_training.models.learner import Batch, NetworkSpec
from idum_training.models.link import Link
from idum_training.models.settings import BalancingSettings, ModelSettings
from idum_training.nuisance.estimates import Nuisance


@dataclass(frozen=True)
class FitContext[Settings: ModelSettings = ModelSettings]:
    """One fit: a prepared log's arrays, and a model's settings. Tensors are made on first use."""

    log: Log
    """With the features of the served model alone."""
    nuisance: Nuisance
    fold: Integers
    settings: Settings
    device: torch.device
    seed: int
    hidden_confounders: bool
    """The nuisance models saw columns that the served model does not."""
    target: Matrix | None = None
    """Unlabelled users that the model is meant for."""

    @cached_property
    def inputs(self) -> Inputs:
        """On the CPU."""
        return Inputs(self.log.x, self.log.categorical)

    @cached_property
    def spec(self) -> NetworkSpec:
        """The sizes and the link that this log gives any network."""
        log = self.log
        inputs = deepcopy(self.inputs).to(self.device)
        return NetworkSpec(
            inputs, Link.of(log.y), len(log.arms.sizes), len(log.y), int(self.fold.max()) + 1
        )

    @cached_property
    def data(self) -> Batch:
        """The whole log as tensors.

        Rows weigh the same, unless chances are logged or a confounder is hidden from the network.
        They then carry overlap weights, so that the confounder cannot pass for an effect.
        """
        plain = not self.hidden_confounders and self.log.logged is None
        weight = np.ones(len(self.fold)) if plain else self.nuisance.overlap
        if self.log.relevance is not None:
            weight = weight * self.log.relevance / self.log.relevance.mean()
        return {
            "x": self.spec.inputs.of(self.log.x),
            "arm": self.tensor(self.log.arm),
            "y": self.tensor(self.log.y),
            "fold": self.tensor(self.fold),
            "weight": self.tensor(weight),
        }

    @cached_property
    def balancing(self) -> Tensor | None:
        """[rows]: global balancing weights, if the settings ask for them."""
        if isinstance(self.settings, BalancingSettings) and self.settings.global_balance:
            return balancing_weights(self.data["x"], self.settings.decorrelation)
        return None

    def weighted(self, weight: Tensor) -> Batch:
        """`data`, with these row weights [rows] times any balancing weights."""
        return self.data | {"weight": weight if self.balancing is None else weight * self.balancing}

    def tensor(self, array: NDArray[np.generic]) -> Tensor:
        """The array on this fit's device, as int64 or float32."""
        return torch.tensor(
            array,
            dtype=torch.long if array.dtype.kind == "i" else torch.float32,
            device=self.device,
        )
