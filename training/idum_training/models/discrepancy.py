"""How far each arm's users lie from control's, in a representation (Eq. 13)."""

from typing import Literal

import torch
from torch import Tensor

Discrepancy = Literal["mmd", "wasserstein"]

ROWS = 96
"""Both distances compare every pair of rows, so they are taken on this many of a batch."""
SINKHORN_STEPS = 8
SINKHORN_BLUR = 0.2


def discrepancy(kind: Discrepancy, code: Tensor, arm: Tensor, present: Tensor, arms: int) -> Tensor:
    """The mean over members and arms. `code` is [members, rows, width], and `present`
    [members, rows] marks the rows that a member learns from. An arm with no rows adds nothing.
    """
    code = torch.nn.functional.normalize(code[:, :ROWS], dim=2)
    distance = (2 - 2 * code @ code.mT).clamp(min=0)
    groups = (arm[:ROWS] == torch.arange(arms, device=arm.device)[:, None]) & present[
        :, None, :ROWS
    ]
    sizes = groups.sum(2, keepdim=True)
    masses = groups / sizes.clamp(min=1)
    between = mmd if kind == "mmd" else wasserstein
    comparable = (sizes[:, 1:, 0] > 0) & (sizes[:, :1, 0] > 0)
    return (between(distance, masses[:, :1], masses[:, 1:]) * comparable).mean()


def mmd(distance: Tensor, control: Tensor, treated: Tensor) -> Tensor:
    """Squared maximum mean discrepancy under a Gaussian kernel: [members, arms]."""
    difference = treated - control
    return (difference @ torch.exp(-distance) * difference).sum(2)


def wasserstein(distance: Tensor, control: Tensor, treated: Tensor) -> Tensor:
    """The cost of Sinkhorn's transport plan, with the plan held fixed: [members, arms]."""
    with torch.no_grad():
        kernel = torch.exp(-distance / SINKHORN_BLUR)
        right = treated
        for _ in range(SINKHORN_STEPS):
            left = control / (right @ kernel).clamp(min=1e-20)
            right = treated / (left @ kernel).clamp(min=1e-20)
    return (left @ (kernel * distance) * right).sum(2)
