"""Correct predicted costs, so that their total is right among the users whom an allocation picks.

It picks by uplift for each unit of predicted cost: users who redeem more than they seem to, and
users whose cost happens to be underestimated. So each arm's out-of-fold errors are fitted by a
Poisson regression on the predicted cost, outcome and uplift. Its score equations make the errors
add up to 0 along each of the three.
"""

import numpy as np
import torch
from torch import Tensor, nn

from idum.arrays import Flags, Floats, Integers
from idum_training.models.link import TOWARDS_MEAN, Link

SHARED_PRIOR = 0.3
OWN_PRIOR = 0.1
"""The standard deviations of a standardised slope: that of all arms, and each arm's from it."""
LEVEL_PRIOR = 10.0
NEWTON_STEPS = 12
LEAST_SHARE = 0.02
"""No user is priced below this part of the arm's mean cost, since none is sure not to redeem."""


class Calibration(nn.Module):
    """A network's costs [rows, arms], and the outcomes [rows, 1 + arms], to the served costs.

    They are NaN for an arm that was not learnt.
    """

    centre: Tensor
    low: Tensor
    high: Tensor
    slopes: Tensor
    level: Tensor
    least: Tensor
    most: Tensor
    unlearnt: Tensor

    def __init__(
        self,
        link: Link,
        predicted: Tensor,
        outcomes: Tensor,
        arm: Integers,
        cost: Floats,
        weight: Floats,
        learnt: Flags,
    ) -> None:
        """The predictions are out of fold. `arm`, `cost` and `weight` are [rows]."""
        super().__init__()
        self.link = link
        rows = np.arange(len(arm))
        signals = self._signals(predicted, outcomes).double().numpy()[:, rows, arm].T
        expected = predicted.double().numpy()[rows, arm]
        arms = len(learnt)
        centre, low, high, slopes = np.zeros((4, arms, signals.shape[1]))
        level, least, most = np.zeros((3, arms))
        groups = {each: arm == each for each in np.flatnonzero(learnt).tolist()}
        for each, got in groups.items():
            centre[each] = np.average(signals[got], 0, weight[got] * expected[got])
            low[each], high[each] = signals[got].min(0), signals[got].max(0)
            least[each] = LEAST_SHARE * np.average(cost[got], weights=weight[got])
            most[each] = cost[got].max()
        spread = (signals - centre[arm]).std(0) + 1e-3
        design = np.column_stack([np.ones(len(arm)), (signals - centre[arm]) / spread])
        # In units of each arm's usual discount, a cost varies about as a count does.
        unit = np.bincount(arm, weight**2 * cost**2)[arm] / np.bincount(arm, weight * cost)[arm]
        shared = _poisson(design, cost, expected, weight / unit, SHARED_PRIOR)
        expected = expected * np.exp(design @ shared)
        for each, got in groups.items():
            own = _poisson(design[got], cost[got], expected[got], (weight / unit)[got], OWN_PRIOR)
            level[each], *standardised = shared + own
            slopes[each] = standardised / spread
        by_signal = {"centre": centre, "low": low, "high": high, "slopes": slopes}
        arrays = {name: array.T[:, None] for name, array in by_signal.items()}
        arrays |= {"level": level, "least": least, "most": most}
        for name, array in (arrays | {"unlearnt": np.where(learnt, 0, np.nan)}).items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.float32))

    def forward(self, predicted: Tensor, outcomes: Tensor) -> Tensor:
        signals = self._signals(predicted, outcomes).maximum(self.low).minimum(self.high)
        factor = (self.level + (self.slopes * (signals - self.centre)).sum(0)).exp()
        return (predicted * factor).maximum(self.least).minimum(self.most) + self.unlearnt

    def _signals(self, predicted: Tensor, outcomes: Tensor) -> Tensor:
        """[3, rows, arms]: the cost, the outcome and its change, each on the scale of a link."""
        link = self.link
        level = outcomes / link.spread
        if link.kind != "real":
            level = (outcomes / link.mean + TOWARDS_MEAN).log()
        change = (outcomes[:, 1:] - outcomes[:, :1]) / link.spread
        return torch.stack([predicted.log(), level[:, 1:], change])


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
