"""A two-part model of cost (Duan and others, 1983): whether an offer is used, and for how much."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from idum_training.costs.evidence import KnownCosts
from idum_training.models.layers import Dense, mlp
from idum_training.models.learner import Batch, Learner, NetworkSpec, received
from idum_training.models.settings import ModelSettings

HIDDEN = 16
OWN_SHARE = 0.3
"""An arm's own part is scaled by this, so it is held closer to 0 than the part that all share."""
PRIOR_ROWS = 1.5
"""The weight decay, times the rows."""
REACH = 6.0
"""The furthest that a logit or a logarithm goes from its arm's usual one."""


class CostNetwork(Learner):
    """A logit of redeeming, and the logarithm of the discount if so. Here arm 0 is the first offer.

    Each is its arm's usual value, plus a function of the user that all arms share, plus a small one
    of the arm's own. The batch's `y` is the cost.
    """

    usual: Tensor

    def __init__(self, spec: NetworkSpec, known: KnownCosts) -> None:
        arms = spec.arms - 1
        settings = ModelSettings(rounds=25, patience=4, ridge=PRIOR_ROWS / len(known.arm))
        super().__init__(replace(spec, arms=arms), settings)
        parts = (1, known.cost > 0, known.cost)
        rows, used, paid = (np.bincount(known.arm, known.weight * part, arms) for part in parts)
        usual = np.log([(used + 0.5) / (rows - used + 0.5), (paid + 1e-9) / (used + 1e-9)])
        self.register_buffer("usual", torch.tensor(usual[..., None], dtype=torch.float32))
        self.line = Dense(spec.members, spec.columns, 2 * (1 + arms), gain=0.0)
        self.bend = mlp(spec.members, spec.columns, HIDDEN, 2 * (1 + arms), last_gain=0.3)

    def raw(self, x: Tensor) -> Tensor:
        """[members, 2, arms, rows]: the logits, and the logarithms."""
        parts = (self.line(x).mT + self.bend(x).mT).unflatten(1, (2, -1))
        return self.usual + (parts[:, :, :1] + OWN_SHARE * parts[:, :, 1:]).clamp(-REACH, REACH)

    def forward(self, x: Tensor) -> Tensor:
        """[members, rows, arms]: the expected cost."""
        logit, size = self.raw(x).unbind(1)
        return (logit.sigmoid() * size.exp()).mT

    def errors(self, raw: Tensor, batch: Batch) -> Tensor:
        """A logistic loss, and a gamma one, which fits the mean of any long-tailed amount."""
        logit, size = (received(part.mT, batch) for part in raw.unbind(1))
        used = (batch["y"] > 0).float()
        gamma = batch["y"] * (-size).exp() + used * size
        return nn.functional.softplus(logit) - used * logit + 2 * gamma
