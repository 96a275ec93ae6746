"""Layers that hold several members' weights and run them as one batched matrix product.

Shapes read [members, rows, width], but in memory the rows come last: each result is a transposed
view. Widths are as small as 2, and both torch and onnxruntime are several times faster along a long
last axis. onnxruntime cancels the transposes in pairs when it loads the graph.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn


class Dense(nn.Module):
    """[members, rows, inputs], or [rows, inputs] shared by all, to [members, rows, outputs]."""

    def __init__(self, members: int, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(members, inputs, outputs) * gain / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(members, 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() == 3:
            return torch.baddbmm(self.bias.mT, self.weight.mT, x.mT).mT
        members, _, outputs = self.weight.shape
        product = torch.addmm(self.bias.reshape(-1, 1), self.weight.mT.flatten(0, 1), x.T)
        return product.unflatten(0, (members, outputs)).mT


def mlp(members: int, *widths: int, last_gain: float = 1.0) -> nn.Sequential:
    """A multi-layer perceptron for each member. `widths` run from the input's to the output's."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths[:-1]):
        layers += [Dense(members, inputs, outputs), nn.SiLU()]
    return nn.Sequential(*layers, Dense(members, widths[-2], widths[-1], last_gain))


class Heads(nn.Module):
    """A separate small network for each arm: [members, rows, inputs] to [members, rows, arms]."""

    def __init__(self, members: int, inputs: int, hidden: int, arms: int) -> None:
        super().__init__()
        self.first = Dense(members, inputs, arms * hidden)
        self.weight = nn.Parameter(torch.randn(members, 1, arms, hidden) * 0.3 / hidden**0.5)
        self.bias = nn.Parameter(torch.zeros(members, 1, arms))

    def forward(self, code: Tensor) -> Tensor:
        hidden = nn.functional.silu(self.first(code).mT).unflatten(1, self.weight.shape[2:])
        return ((self.weight.permute(0, 2, 3, 1) * hidden).sum(2) + self.bias.mT).mT


def reverse_gradient(x: Tensor) -> Tensor:
    """The same values with the gradient negated, so that what made them maximises the loss."""
    return 2 * x.detach() - x


def chunk_rows(on: Tensor, for_cpu: int) -> int:
    """How many rows to take at once: `for_cpu`, to fit the cache, or far more to fill a GPU."""
    return 131_072 if on.is_cuda else for_cpu
