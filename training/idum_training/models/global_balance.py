"""Kuang et al.'s global balancing: row weights under which the features are independent.

Each column in turn splits the rows in two, as a treatment would, and the weighted means of the
*other* columns should agree between the halves (their Eq. 4). DGBR compares the means of an
autoencoder's code of the other columns instead (Eq. 7).
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

Encoder = Callable[[Tensor], Tensor]
SAMPLE_ROWS = 8_000
STEPS = 300
LEARNING_RATE = 0.02
LARGEST_LOG_WEIGHT = 5.0
WIDTH = 64


def balancing_weights(x: Tensor, decorrelation: float, encode: Encoder | None = None) -> Tensor:
    """[rows], with a mean of 1: weights that decorrelate the columns of `x` [rows, columns].

    They minimise `decorrelation` times the squared imbalance, plus their own mean square. A small
    network gives them, so that they can be fitted on a sample and applied to every row.
    """
    sample = x[torch.randperm(len(x), device=x.device)[:SAMPLE_ROWS]]
    above = (sample > (sample.median(0).values + sample.mean(0)) / 2).float()
    splits = ((above.mean(0) - 0.5).abs() < 0.45).nonzero()[:, 0]
    if len(splits) == 0 or x.shape[1] == 1:
        return torch.ones(len(x), device=x.device)
    others = 1 - torch.eye(x.shape[1], device=x.device)[splits]
    codes = None if encode is None else _codes(sample, others, encode)
    network = nn.Sequential(nn.Linear(x.shape[1], WIDTH), nn.SiLU(), nn.Linear(WIDTH, 1)).to(
        x.device
    )

    def weigh(rows: Tensor) -> Tensor:
        weights = (LARGEST_LOG_WEIGHT * torch.tanh(network(rows)[:, 0] / LARGEST_LOG_WEIGHT)).exp()
        return weights / weights.mean()

    optimiser = torch.optim.Adam(network.parameters(), LEARNING_RATE)
    for _ in range(STEPS):
        weights = weigh(sample)
        upper, lower = (half.T * weights for half in (above[:, splits], 1 - above[:, splits]))
        contrast = upper / upper.sum(1, keepdim=True) - lower / lower.sum(1, keepdim=True)
        gaps = contrast @ sample * others if codes is None else (contrast[:, None] @ codes)[:, 0]
        optimiser.zero_grad()
        (decorrelation * gaps.square().sum() + weights.square().mean()).backward()
        optimiser.step()
    with torch.no_grad():
        return weigh(x)


@torch.no_grad()
def _codes(x: Tensor, others: Tensor, encode: Encoder) -> Tensor:
    """[splits, rows, width]: each row's code with each split's column blanked, at unit spread."""
    scale = encode(x).var(0).mean().sqrt() + 1e-9
    return torch.stack([encode(x * kept) / scale for kept in others])


def effective_share(weights: Tensor) -> float:
    """Kish's effective sample size, as a share of the rows."""
    return float(weights.mean() ** 2 / weights.square().mean())
