"""The teacher for a small log of amounts: an exact Gaussian process on each arm's outcome.

Its kernel is a part that all arms share plus a part for each arm, each of them linear plus a
Gaussian bump. Its settings maximise the marginal likelihood. A prior holds the columns' length
scales together, since free ones overfit.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from idum.arrays import Floats
from idum_training.models.ensemble.evidence import Evidence
from idum_training.models.link import Link

MOST_ROWS = 2_000
"""Its cost grows as the cube of the rows, and the regression has caught up by then."""
TUNING_ROWS = 400
STEPS = 25
CHUNK_ROWS = 512


def suits(evidence: Evidence) -> bool:
    """A small log of yes/no outcomes, or of spend, is too noisy for it to add anything."""
    return evidence.link.kind == "real" and len(evidence.y) <= MOST_ROWS


@dataclass(frozen=True)
class Kernel:
    """Every setting is a logarithm. Part 0 is shared, and part 1 + a is arm a's."""

    linear: Tensor
    """[parts]: variances, like the next."""
    bump: Tensor
    sharpness: Tensor
    """[parts]: one over the bump's squared length scale."""
    relevance: Tensor
    """[columns]"""
    noise: Tensor

    def __call__(self, a: Tensor, b: Tensor, part: int) -> Tensor:
        """[rows of a, rows of b]"""
        scale = (self.relevance.exp() / len(self.relevance)).sqrt()
        a, b = a * scale, b * scale
        products = a @ b.T
        distances = a.square().sum(1)[:, None] + b.square().sum(1) - 2 * products
        bump = (self.bump[part] - distances * (self.sharpness[part].exp() / 2)).exp()
        return 1 + self.linear[part].exp() * products + bump

    def covariance(self, columns: Tensor, arm: Tensor, weight: Tensor) -> Tensor:
        """[rows, rows], noise included."""
        total = self(columns, columns, 0) + ((self.noise.exp() + 1e-3) / weight).diag()
        for each in arm.unique().tolist():
            rows = (arm == each).nonzero()
            own = columns[rows[:, 0]]
            total = total.index_put((rows, rows.T), self(own, own, 1 + each), accumulate=True)
        return total


@dataclass(frozen=True)
class GaussianProcess:
    """Call it with input columns to get each arm's expected outcome, [rows, 1 + arms]."""

    link: Link
    kernel: Kernel
    columns: Tensor
    arm: Tensor
    dual: Tensor
    """[rows]: the covariance's inverse, times the outcomes."""

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        columns = evidence.columns
        arm = torch.tensor(evidence.arm)
        y = torch.tensor((evidence.y - evidence.link.mean) / evidence.link.spread).float()
        weight = torch.tensor(evidence.relevance).float().clamp(min=1e-3)
        parts = 1 + evidence.propensity.shape[1]
        starts = ((parts, -3.0), (parts, -3.0), (parts, 0.0), (columns.shape[1], 0.0), (1, -2.0))
        settings = [torch.full((size,), start, requires_grad=True) for size, start in starts]
        kernel = Kernel(*settings)
        optimiser = torch.optim.Adam(settings, 0.3, betas=(0.7, 0.95))
        generator = torch.Generator().manual_seed(0)
        for _ in range(STEPS):
            rows = torch.randperm(len(y), generator=generator)[:TUNING_ROWS]
            covariance = kernel.covariance(columns[rows], arm[rows], weight[rows])
            inverse = torch.cholesky_inverse(torch.linalg.cholesky(covariance.detach().double()))
            dual = inverse @ y[rows].double()
            # This has the gradient of minus twice the log marginal likelihood.
            loss = ((inverse - dual.outer(dual)).float() * covariance).sum()
            uneven = (kernel.relevance - kernel.relevance.mean()).square().sum()
            optimiser.zero_grad()
            (loss + uneven * len(rows) / len(y) + kernel.sharpness.square().sum() / 4).backward()
            optimiser.step()
        kernel = Kernel(*(setting.detach() for setting in settings))
        dual = torch.linalg.solve(kernel.covariance(columns, arm, weight).double(), y.double())
        return cls(evidence.link, kernel, columns, arm, dual.float())

    def __call__(self, columns: Tensor) -> Floats:
        outcomes = torch.cat([self._standardised(part) for part in columns.split(CHUNK_ROWS)])
        return self.link.expected(outcomes).double().numpy()

    def _standardised(self, columns: Tensor) -> Tensor:
        shared = self.kernel(columns, self.columns, 0) @ self.dual
        own = [
            self.kernel(columns, self.columns[self.arm == arm], 1 + arm)
            @ self.dual[self.arm == arm]
            for arm in range(len(self.kernel.linear) - 1)
        ]
        return shared[:, None] + torch.stack(own, 1)
