"""Whether users like this one ever got an arm, and ever got none. Below 1, it is not offered."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from idum_training.models.baselines.networks import arm_errors
from idum_training.models.context import FitContext
from idum_training.models.fit import fit, out_of_fold
from idum_training.models.layers import mlp
from idum_training.models.learner import Batch, Learner, NetworkSpec
from idum_training.models.settings import Hyper
from idum_training.nuisance.propensity import NEGLIGIBLE, RARE, Propensity

RECIPIENTS_EXCLUDED = 0.002
"""At most this share of an arm's own recipients would be ruled out."""
WORTH_A_NETWORK = 0.002


class PropensityNetwork(Learner):
    def __init__(self, task: NetworkSpec, hyper: Hyper) -> None:
        super().__init__(task, hyper)
        self.network = mlp(task.members, task.columns, 16, task.arms)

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


def fit_support(job: FitContext) -> Support | None:
    """None where every kind of user got every arm."""
    rare = Propensity(job.nuisance.propensity).rare(job.log.arm)[:, 1:]
    if (rare | ~job.nuisance.possible).mean(0).max() < WORTH_A_NETWORK:
        return None
    data = job.data | {"weight": torch.ones_like(job.data["weight"])}
    propensity = fit(PropensityNetwork(job.task, replace(job.hyper, rounds=15, ridge=1e-5)), data)
    chances, least = out_of_fold(propensity, data), []
    for arm in range(job.task.arms):
        got = data["arm"] == arm
        lowest = chances[got, arm].kthvalue(1 + int(RECIPIENTS_EXCLUDED * int(got.sum()))).values
        # A small hold-out is control enough, however large control is elsewhere in the log.
        rare_below = (RARE * got.float().mean()).clamp(max=1.0 if arm else NEGLIGIBLE)
        least.append(torch.minimum(lowest, rare_below).clamp(min=1e-6))
    return Support(propensity, torch.stack(least))
