"""More columns for a network to read, so that a small one finds shapes through heavy noise."""

from collections.abc import Sequence
from itertools import combinations

import torch
from torch import Tensor, nn

from idum_training.models.inputs import Inputs

STEP_WIDTH = 0.06
"""A step is a ramp this wide, in standard deviations, so that scores never jump."""


class Basis(nn.Module):
    """The input columns; two curves of each `leading` column and the product of each pair of them;
    `bins` piecewise-linear quantile features of each leading number; and sharp `steps`.

    `group` is each output column's penalty group. The first groups are the features. `family` is
    its kind: 0 plain, 1 leading, 2 a curve, 3 a product. (Quantiles and steps have none.)
    """

    curved: Tensor
    leading: Tensor
    pairs: Tensor
    stepped: Tensor
    thresholds: Tensor
    edges: Tensor
    group: Tensor

    def __init__(
        self,
        inputs: Inputs,
        leading: Sequence[int] = (),
        bins: int = 0,
        steps: Sequence[tuple[int, float]] = (),
    ) -> None:
        super().__init__()
        owner = inputs.owner.tolist()
        curved = [column for column in leading if column < inputs.numbers]
        pairs = [
            (i, j) for (i, a), (j, b) in combinations(enumerate(leading), 2) if owner[a] != owner[b]
        ]
        self.features = max(owner) + 1
        self.bins = bins
        plain = [int(column in leading) for column in range(len(owner))]
        self.family = [*plain, *[2] * 2 * len(curved), *[3] * len(pairs)]
        shapes = range(self.features, self.features + 2 * len(curved) + len(pairs))
        stepped = [column for column, _ in steps]
        indices: dict[str, Sequence[object]] = {
            "curved": curved,
            "leading": leading,
            "pairs": list(zip(*pairs, strict=True)),
            "stepped": stepped,
            "group": [*owner, *shapes, *(owner[column] for column in curved * bins + stepped)],
        }
        self.register_buffer(
            "thresholds", torch.tensor([threshold for _, threshold in steps])[:, None]
        )
        for name, index in indices.items():
            self.register_buffer(name, torch.tensor(index, dtype=torch.long))
        self.register_buffer(
            "edges", torch.special.ndtri(torch.linspace(0.02, 0.98, bins + 1))[:, None, None]
        )

    def forward(self, x: Tensor) -> Tensor:
        """[rows, columns] to [rows, more columns]."""
        columns = x.T.contiguous()
        parts = [columns]
        numbers = columns.index_select(0, self.curved)
        if len(self.curved):
            parts += [
                2 * torch.tanh(1.5 * numbers) - numbers,
                2 * (numbers * numbers + 0.25).sqrt() - 2,
            ]
        if len(self.pairs):
            squashed = 1.5 * torch.tanh(columns.index_select(0, self.leading))
            first, second = (squashed.index_select(0, side) for side in self.pairs)
            parts.append(first * second)
        if len(self.curved) and self.bins:
            along = (numbers - self.edges[:-1]) * (1 / (self.edges[1:] - self.edges[:-1]))
            parts.append(along.clamp(0.0, 1.0).flatten(0, 1) - 0.5)
        if len(self.stepped):
            along = (columns.index_select(0, self.stepped) - self.thresholds) * (2 / STEP_WIDTH)
            parts.append(along.clamp(-1.0, 1.0))
        return torch.cat(parts).T
