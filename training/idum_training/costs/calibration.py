"""Correct predicted costs, so that their total is right among the users whom an allocation picks.

It picks by uplift for each unit of predicted cost: users who redeem more than they seem to, and
users whose cost happens to be underestimated. So each arm's out-of-fold costs are fitted again, by
a Poisson regression on broken lines of four signals: the predicted cost, outcome, uplift, and
uplift for the cost. Its score equations make the errors add up to about 0 along each of them.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from idum.arrays import Flags, Floats
from idum_training.costs.evidence import KnownCosts
from idum_training.models.link import TOWARDS_MEAN, Link

KNOTS = (0, 0.3, 0.7, 1)
"""The quantiles of a signal at which its line may bend. It is level beyond the ends."""
SHARED_PRIOR = 0.3
OWN_PRIOR = 0.1
"""The standard deviations of a standardised slope: that of all arms, and each arm's from it."""
LEVEL_PRIOR = 10.0
NEWTON_STEPS = 12
LEAST_SHARE = 0.01
"""No user is priced below this part of the arm's mean cost, since none is sure not to redeem."""


@dataclass(frozen=True)
class Signals:
    """What an allocation picks by, each on a scale where the logarithm of cost is about linear."""

    link: Link
    usual_cost: float
    usual_change: float

    def __call__(self, predicted: Tensor, outcomes: Tensor) -> Tensor:
        """Costs [rows, arms] and outcomes [rows, 1 + arms], to [signals, rows, arms]."""
        level = outcomes[:, 1:] / self.link.spread
        if self.link.kind != "real":
            level = (outcomes[:, 1:] / self.link.mean + TOWARDS_MEAN).log()
        change = (outcomes[:, 1:] - outcomes[:, :1]) / self.usual_change
        cost = predicted / self.usual_cost
        ratio = change / (cost + LEAST_SHARE)
        return torch.stack([cost.log(), level, change, ratio.sign() * (1 + ratio.abs()).log()])


class Calibration(nn.Module):
    """A network's costs [rows, arms], and the outcomes [rows, 1 + arms], to the served costs.

    They are NaN for an arm that was not learnt.
    """

    low: Tensor
    high: Tensor
    centre: Tensor
    slopes: Tensor
    level: Tensor
    least: Tensor
    most: Tensor
    unlearnt: Tensor

    def __init__(
        self, link: Link, predicted: Tensor, outcomes: Tensor, known: KnownCosts, learnt: Flags
    ) -> None:
        """The predictions are out of fold, and for the `known` rows."""
        super().__init__()
        arm, cost, weight = known.arm, known.cost, known.weight
        change = float((outcomes[:, 1:] - outcomes[:, :1]).abs().mean()) + 1e-3 * link.spread
        self.signals = Signals(link, float(cost.mean()), change)
        rows = np.arange(len(arm))
        signals = self.signals(predicted, outcomes).double().numpy()[:, rows, arm].T[:, None]
        expected = predicted.double().numpy()[rows, arm]

        low, high, centre, slopes = np.zeros((4, len(learnt), len(KNOTS) - 1, signals.shape[2]))
        level, least, most = np.zeros((3, len(learnt)))
        precision = np.zeros(len(arm))
        groups = {each: arm == each for each in np.flatnonzero(learnt).tolist()}
        for each, got in groups.items():
            knots = np.quantile(signals[got, 0], KNOTS, 0)
            low[each], high[each] = knots[:-1], knots[1:]
            pieces = signals[got].clip(low[each], high[each])
            centre[each] = np.average(pieces, 0, (weight * expected)[got])
            paid = (weight * cost)[got]
            least[each], most[each] = LEAST_SHARE * paid.sum() / weight[got].sum(), cost[got].max()
            # In units of the arm's usual discount, a cost varies about as a count does.
            precision[got] = weight[got] * paid.sum() / (paid @ paid)

        pieces = signals.clip(low[arm], high[arm]) - centre[arm]
        spread = pieces.sum(1).std(0) + 0.01
        design = np.column_stack([np.ones(len(arm)), (pieces / spread).reshape(len(arm), -1)])
        shared = _poisson(design, cost, expected, precision, SHARED_PRIOR)
        expected *= np.exp(design @ shared)
        for each, got in groups.items():
            both = shared + _poisson(
                design[got], cost[got], expected[got], precision[got], OWN_PRIOR
            )
            level[each], slopes[each] = both[0], both[1:].reshape(-1, len(spread)) / spread

        lines = {"low": low, "high": high, "centre": centre, "slopes": slopes}
        arrays = {name: array.transpose(1, 2, 0)[:, :, None] for name, array in lines.items()}
        arrays |= {"level": level, "least": least, "most": most}
        for name, array in (arrays | {"unlearnt": np.where(learnt, 0, np.nan)}).items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.float32))

    def forward(self, predicted: Tensor, outcomes: Tensor) -> Tensor:
        pieces = self.signals(predicted, outcomes).maximum(self.low).minimum(self.high)
        factor = (self.level + (self.slopes * (pieces - self.centre)).sum((0, 1))).exp()
        return (predicted * factor).maximum(self.least).minimum(self.most) + self.unlearnt


def _poisson(design: Floats, y: Floats, start: Floats, weight: Floats, prior: float) -> Floats:
    """The coefficients b of y = start * exp(design b), by Newton's method under a normal prior.

    The first column is the level, which is left all but free.
    """
    precision = np.diag([LEVEL_PRIOR**-2.0, *[prior**-2] * (design.shape[1] - 1)])
    coefficients = np.zeros(design.shape[1])
    for _ in range(NEWTON_STEPS):
        mean = start * np.exp(design @ coefficients)
        gradient = design.T @ (weight * (y - mean)) - precision @ coefficients
        step = np.linalg.solve(design.T * (weight * mean) @ design + precision, gradient)
        coefficients += step / max(1, np.abs(step).max())
    return coefficients
