"""Whether users like this one ever got an arm, and ever got none. Below 1, it is not offered."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from idum_training.data.rows import MOST_ROWS
from idum_training.models.baselines.networks import arm_errors
from idum_training.models.context import FitContext
from idum_training.models.fit import fit, out_of_fold
from idum_training.models.layers import mlp
from idum_training.models.learner import Batch, Learner, NetworkSpec
from idum_training.models.settings import ModelSettings
from idum_training.nuisance.propensity import NEGLIGIBLE, RARE, Propensity

RECIPIENTS_EXCLUDED = 0.002
"""At most this share of an arm's own recipients would be ruled out."""
WORTH_A_NETWORK = 0.002


class PropensityNetwork(Learner):
    """A small network for each arm's chance, since the propensity's trees cannot be served."""

    def __init__(self, spec: NetworkSpec, settings: ModelSettings) -> None:
        super().__init__(spec, settings)
        self.network = mlp(spec.members, spec.columns, 16, spec.arms)

    def raw(self, x: Tensor) -> Tensor:
        return self.network(x)

    def forward(self, x: Tensor) -> Tensor:
        odds = self.raw(x).mT.clamp(-60.0, 60.0).exp()  # A softmax, along the fast axis.
        return (odds / odds.sum(1, keepdim=True)).mT

    def errors(self, raw: Tensor, batch: Batch) -> Tensor:
        return arm_errors(raw, batch)


class Support(nn.Module):
    """[rows, columns] to [members, rows, arms]: the lesser of the arm's chance and control's,
    each over the least that counts.
    """

    least: Tensor

    def __init__(self, propensity: Learner, least: Tensor) -> None:
        super().__init__()
        self.propensity = propensity
        self.register_buffer("least", least)

    def forward(self, x: Tensor) -> Tensor:
        ratios = self.propensity(x) / self.least
        return torch.minimum(ratios[..., 1:], ratios[..., :1])


def fit_support(context: FitContext) -> Support | None:
    """Fit the check on support. None where every kind of user got every arm, so none is needed."""
    rare = Propensity(context.nuisance.propensity).rare(context.log.arm)[:, 1:]
    if (rare | ~context.nuisance.possible).mean(0).max() < WORTH_A_NETWORK:
        return None
    data = context.data | {
        "x": _without_marks_of_logs(context),
        "weight": torch.ones_like(context.data["weight"]),
    }
    every = math.ceil(len(context.fold) / MOST_ROWS)
    network = PropensityNetwork(context.spec, replace(context.settings, rounds=15, ridge=1e-5))
    propensity = fit(network, {name: column[::every] for name, column in data.items()})
    chances = out_of_fold(propensity, data)
    least = []
    for arm in range(context.spec.arms):
        got = data["arm"] == arm
        lowest = chances[got, arm].kthvalue(1 + int(RECIPIENTS_EXCLUDED * int(got.sum()))).values
        # A small hold-out is control enough, however large control is elsewhere in the log.
        rare_below = (RARE * got.float().mean()).clamp(max=1.0 if arm else NEGLIGIBLE)
        least.append(torch.minimum(lowest, rare_below).clamp(min=1e-6))
    return Support(propensity, torch.stack(least))


def _without_marks_of_logs(context: FitContext) -> Tensor:
    """The input columns, with those shuffled whose feature one of several logs lacks.

    By its gaps the network would tell the logs apart, and forget whom the earlier ones had tried.
    """
    log = context.log
    columns = context.data["x"]
    if not log.joined or log.environments is None:
        return columns
    group = log.environments.group
    lacking = np.any([np.isnan(log.x[group == each]).all(0) for each in np.unique(group)], 0)
    marks = torch.tensor(lacking, device=columns.device)[context.spec.inputs.owner]
    if not marks.any():
        return columns
    return torch.where(marks, columns[torch.randperm(len(columns))], columns)
