"""Kuang et al.'s global balancing: row weights under which the features are independent.

Each column in turn splits the rows in two, as a treatment would, and the weighted means of the
*other* columns should agree between the halves (their Eq. 4). DGBR compares the means of an
autoencoder's code of the other columns instead (Eq. 7).
"""

import torch
from torch import Tensor, nn

from idum_training.networks.hyper import Hyper

SAMPLE_ROWS = 8_000
STEPS = 300
LEARNING_RATE = 0.02
LARGEST_LOG_WEIGHT = 5.0
WIDTH = 64


def balancing_weights(x: Tensor, hyper: Hyper, deep: bool = False) -> Tensor:
    """[rows], with a mean of 1. A small network gives them, so that a sample can teach all rows."""
    sample = x[torch.randperm(len(x), device=x.device)[:SAMPLE_ROWS]]
    above = (sample > (sample.median(0).values + sample.mean(0)) / 2).float()
    splits = ((above.mean(0) - 0.5).abs() < 0.45).nonzero()[:, 0]
    if len(splits) == 0 or x.shape[1] == 1:
        return torch.ones(len(x), device=x.device)
    others = 1 - torch.eye(x.shape[1], device=x.device)[splits]
    codes = _codes(sample, others) if deep else None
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
        (hyper.decorrelation * gaps.square().sum() + weights.square().mean()).backward()
        optimiser.step()
    with torch.no_grad():
        return weigh(x)


def _codes(x: Tensor, others: Tensor) -> Tensor:
    """[splits, rows, width]: an autoencoder's code of each row, with each split's column blanked."""
    columns = x.shape[1]
    encoder = nn.Sequential(
        nn.Linear(columns, WIDTH), nn.SiLU(), nn.Linear(WIDTH, min(columns, 32))
    )
    decoder = nn.Linear(min(columns, 32), columns)
    both = nn.Sequential(encoder, decoder).to(x.device)
    optimiser = torch.optim.Adam(both.parameters(), LEARNING_RATE / 2)
    for _ in range(STEPS):
        batch = x[torch.randint(len(x), (256,), device=x.device)]
        optimiser.zero_grad()
        (both(batch) - batch).square().mean().backward()
        optimiser.step()
    with torch.no_grad():
        # Whitened, since the code's own scale is arbitrary.
        spreads, axes = torch.linalg.eigh(encoder(x).T.cov())
        whitening = axes / (spreads + 1e-3 * spreads.max()).sqrt()
        return torch.stack([encoder(x * kept) @ whitening for kept in others])


def effective_share(weights: Tensor) -> float:
    """Kish's effective sample size, as a share of the rows."""
    return float(weights.mean() ** 2 / weights.square().mean())
