"""The whole served model as one module: raw features in, the bundle's four outputs out."""

import numpy as np
import torch
from torch import Tensor, nn

from idum.encoder import Matrix
from idum_training.networks.outcome import Link
from idum_training.novelty import Novelty
from idum_training.support import Support

IMPORTANCE_ROWS = 1_000


class Served(nn.Module):
    def __init__(
        self, network: nn.Module, link: Link, novelty: Novelty, support: Support | None
    ) -> None:
        super().__init__()
        self.network, self.link, self.novelty, self.support = network, link, novelty, support

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        columns = self.novelty.inputs(x)
        outcomes = self.link.bounded(self.network(columns).mean(0))
        uplift = outcomes[:, 1:] - outcomes[:, :1]
        support = torch.ones_like(uplift) if self.support is None else self.support(columns).mean(0)
        return outcomes[:, 0], uplift, self.novelty(x, columns), support

    @torch.no_grad()
    def importance(self, x: Matrix) -> list[float]:
        """For each feature, how far uplift moves (root mean square) when its values are shuffled."""
        rng = np.random.default_rng(0)
        sample = torch.tensor(x[rng.permutation(len(x))[:IMPORTANCE_ROWS]])
        uplift, moves = self(sample)[1], []
        for j in range(x.shape[1]):
            shuffled = sample.clone()
            shuffled[:, j] = sample[:, j].roll(1)
            moves.append(float((self(shuffled)[1] - uplift).square().mean().sqrt()))
        return moves
