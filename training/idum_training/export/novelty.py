"""How unlike the training users someone is. Above 1 is out of distribution."""

import numpy as np
import torch
from torch import Tensor, nn

from idum.arrays import Matrix
from idum_training.models.inputs import Inputs

OUTSIDE_SHARE = 0.01
SAMPLE_ROWS = 40_000
RIDGE = 0.01


class Novelty(nn.Module):
    """The worst of four scores: a user far from the centre (Mahalanobis); one value that the others
    make implausible; a number far outside its range; and a category or gap never seen in training.

    Half of a sample gives the centre and ranges, and the other half sets the limits.
    """

    precision: Tensor
    middle: Tensor
    per_range: Tensor
    complete: Tensor
    limits: Tensor

    def __init__(self, inputs: Inputs, x: Matrix) -> None:
        super().__init__()
        self.inputs = inputs
        sample = torch.tensor(x[np.random.default_rng(0).permutation(len(x))[:SAMPLE_ROWS]])
        first, second = sample.chunk(2)
        columns = inputs.of(first.numpy()).double()
        covariance = columns.T @ columns / len(columns) + RIDGE * torch.eye(columns.shape[1])
        self.register_buffer("precision", covariance.inverse().float())
        low, high = inputs.knots[:, 0], inputs.last
        self.register_buffer("middle", low / 2 + high / 2)
        self.register_buffer("per_range", 1 / (high - low).clamp(1e-30, 1e37))
        self.register_buffer("complete", torch.tensor(~np.isnan(x).any(0)).float()[None])

        scores = self._scores(second, inputs.of(second.numpy())).T.numpy()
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
        """[rows], from raw features [rows, features] and their input columns [rows, columns]."""
        unseen = (self.complete @ x.T.isnan().float())[0]
        if len(self.inputs.flagged):
            unseen = unseen + self.inputs.unseen(self.inputs.flags(x)).sum(0)
        worst = (self._scores(x, columns) / self.limits[:, None]).amax(0)
        return torch.maximum(worst, 2 * unseen.clamp(max=1))

    def _scores(self, x: Tensor, columns: Tensor) -> Tensor:
        """[3, rows]: Mahalanobis distance, the least plausible value, and excess over a range."""
        pulled = self.precision @ columns.T
        distance = (pulled * columns.T).sum(0)
        implausible = (pulled.abs() * self.precision.diagonal().rsqrt()[:, None]).amax(0)
        extreme = 0 * distance
        if self.inputs.numbers:
            raw = self.inputs.raw_numbers(x)
            ranges = torch.where(raw.isnan(), 0.0, (raw - self.middle).abs() * self.per_range)
            extreme = (ranges.amax(0) - 0.5).clamp(0.0, 1e6)
        return torch.stack([distance, implausible, extreme])
