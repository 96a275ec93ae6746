"""The IDUM network that is served. It is fitted to the teachers' answers, which have no noise."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from idum_training.models.idum.network import Idum
from idum_training.models.idum.settings import ObjectiveSettings
from idum_training.models.learner import Batch, NetworkSpec

STEP_WIDTH = 0.04
"""A step is a ramp this wide, in standard deviations, so that scores never jump."""


class Step(NamedTuple):
    column: int
    threshold: float


class Student(Idum):
    """One network, whose heads give the batch's `target` [rows, heads].

    Beside the columns it reads some sharp `steps` in them, which a small network draws badly.
    """

    stepped: Tensor
    thresholds: Tensor
    emphasis: Tensor

    def __init__(
        self,
        spec: NetworkSpec,
        settings: ObjectiveSettings,
        steps: Sequence[Step],
        emphasis: Tensor,
    ) -> None:
        """`emphasis` [heads] weighs each head's squared error."""
        super().__init__(
            replace(spec, members=1), settings, spec.columns + len(steps), len(emphasis)
        )
        self.register_buffer("stepped", torch.tensor([s.column for s in steps], dtype=torch.long))
        self.register_buffer("thresholds", torch.tensor([s.threshold for s in steps])[:, None])
        self.register_buffer("emphasis", emphasis, persistent=False)
        # Most columns do not matter, and a weight that starts near 0 need not be unlearnt.
        self.backbone.weight.data *= 0.3

    def represent(self, x: Tensor) -> Tensor:
        if len(self.stepped):
            along = (x.T.index_select(0, self.stepped) - self.thresholds) * (2 / STEP_WIDTH)
            x = torch.cat([x.T, along.clamp(-1.0, 1.0)]).T
        return super().represent(x)

    def factual(self, raw: Tensor, batch: Batch) -> Tensor:
        return raw[..., 0]

    def errors(self, raw: Tensor, batch: Batch) -> Tensor:
        return ((raw - batch["target"]).square() * self.emphasis).sum(2)

    def training_weights(self, batch: Batch) -> Tensor:
        return batch["weight"][None]
