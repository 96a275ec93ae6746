"""How unlike the training users someone is. Above 1 is out of distribution."""

import numpy as np
import torch
from torch import Tensor, nn

from idum.encoder import Matrix
from idum_training.networks.inputs import Inputs

OUTSIDE_SHARE = 0.01
SAMPLE_ROWS = 40_000
RIDGE = 0.01


class Novelty(nn.Module):
    """The worst of four scores: a user far from the centre (Mahalanobis); one value that the others
    make implausible; a number far outside its range; and a category or gap never seen in training.

    Half of a sample gives the centre and ranges, and the other half sets the limits.
    """

    precision: Tensor
    low: Tensor
    high: Tensor
    unit: Tensor
    complete: Tensor
    limits: Tensor

    def __init__(self, inputs: Inputs, x: Matrix) -> None:
        super().__init__()
        self.inputs = inputs
        sample = torch.tensor(x[np.random.default_rng(0).permutation(len(x))[:SAMPLE_ROWS]])
        first, second = sample.chunk(2)
        columns = inputs(first).double()
        covariance = columns.T @ columns / len(columns) + RIDGE * torch.eye(columns.shape[1])
        self.register_buffer("precision", covariance.inverse().float())
        low, high = inputs.knots.amin(0), (inputs.knots + inputs.widths).amax(0)
        for name, value in {
            "low": low,
            "high": high,
            "unit": (high - low).clamp(1e-30, 1e38),
        }.items():
            self.register_buffer(name, value)
        self.register_buffer("complete", torch.tensor(~np.isnan(x).any(0)).float())

        scores = self._scores(second, inputs(second)).numpy()
        ordered = np.sort(scores, 0)
        # The same rank in each score, as low as flags no more than the share in all.
        lowest = int(len(scores) * (1 - OUTSIDE_SHARE))
        rank = next(
            r
            for r in range(lowest, len(scores))
            if (scores > ordered[r]).any(1).mean() <= OUTSIDE_SHARE
        )
        self.register_buffer(
            "limits", torch.tensor(np.maximum(ordered[rank] * 1.001, [1e-3, 1e-3, 0.25])).float()
        )

    def forward(self, x: Tensor, columns: Tensor) -> Tensor:
        unseen = (x.isnan().float() * self.complete).sum(1)
        if len(self.inputs.flagged):
            unseen = unseen + self.inputs.strange(self.inputs.flags(x)).sum(1)
        return torch.maximum(
            (self._scores(x, columns) / self.limits).amax(1), 2 * unseen.clamp(max=1)
        )

    def _scores(self, x: Tensor, columns: Tensor) -> Tensor:
        pulled = columns @ self.precision
        distance = (pulled * columns).sum(1)
        implausible = (pulled.abs() / self.precision.diagonal().sqrt()).amax(1)
        extreme = torch.zeros_like(distance)
        if self.inputs.numbers:
            raw = x[:, self.inputs.numeric]
            raw = torch.where(raw.isnan(), self.low, raw)
            extreme = (
                (torch.maximum(raw - self.high, self.low - raw) / self.unit).clamp(0.0, 1e6).amax(1)
            )
        return torch.stack([distance, implausible, extreme], 1)
