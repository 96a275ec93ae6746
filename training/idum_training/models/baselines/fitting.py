"""The baselines that weigh their rows in a way of their own: CFRNet, DGBR and TEED."""

import numpy as np
import torch
from torch import Tensor

from idum.arrays import Floats
from idum_training.models.baselines.networks import Cfrnet, Dgbr, Teed
from idum_training.models.baselines.settings import CfrnetSettings, DgbrSettings, TeedSettings
from idum_training.models.context import FitContext
from idum_training.models.fit import fit
from idum_training.models.global_balance import balancing_weights
from idum_training.models.learner import Batch, Learner, NetworkSpec
from idum_training.nuisance.trees import cross_fit

ALTERNATIONS = 2


def fit_cfrnet(context: FitContext[CfrnetSettings]) -> Learner:
    """Every arm weighs the same in the outcome's loss, as in Shalit et al. (2017)."""
    data = context.weighted(arm_weights(context.data, context.spec.arms))
    return fit(Cfrnet(context.spec, context.settings), data)


def arm_weights(data: Batch, arms: int) -> Tensor:
    """[rows]: each row's weight, over the number of arms times its arm's share of all weight."""
    shares = torch.bincount(data["arm"], data["weight"], arms) / data["weight"].sum()
    return data["weight"] / (arms * shares)[data["arm"]]


def fit_dgbr(spec: NetworkSpec, settings: DgbrSettings, data: Batch) -> Learner:
    """Kuang et al.'s Eq. 7, by turns: the network, weights that balance its code, the network."""

    def encode(x: Tensor) -> Tensor:
        """The code from the first member of the latest network."""
        return network.get_submodule("trunk")(x)[0]

    network = fit(Dgbr(spec, settings), data)
    for _ in range(ALTERNATIONS):
        weights = balancing_weights(data["x"], settings.decorrelation, encode)
        network = fit(Dgbr(spec, settings), data | {"weight": data["weight"] * weights})
    return network


def fit_teed(context: FitContext[TeedSettings]) -> Learner:
    """Rows weigh more where they resemble the target's users, and where their effect is precise."""
    ratio = _density_ratio(context)
    propensity = context.nuisance.propensity
    reliability = 1 / (1 / propensity[:, :1].clip(1e-6) + 1 / propensity[:, 1:].clip(1e-6))
    added = {
        "weight": context.tensor(ratio / ratio.mean()),
        "effects": context.tensor(context.nuisance.dr_scores(None).effects),
        "reliability": context.tensor(reliability / reliability.mean()),
    }
    return fit(Teed(context.spec, context.settings), context.data | added)


def _density_ratio(context: FitContext) -> Floats:
    """[rows]: the odds that a user like this is in the target, capped at their 95th percentile."""
    assert context.target is not None
    rows = len(context.fold)
    both = np.vstack([context.log.x, context.target])
    fold = np.append(context.fold, np.arange(len(context.target)) % context.spec.members)
    is_target = (np.arange(len(both)) >= rows).astype(np.int64)
    forest = cross_fit(
        both,
        is_target,
        fold,
        categorical=context.log.categorical,
        objective="binary",
        most_rounds=100,
        seed=context.seed,
    )
    in_target = forest.out_of_fold(both, fold)[:rows].clip(1e-6, 1 - 1e-6)
    ratio = in_target / (1 - in_target)
    return ratio.clip(max=np.quantile(ratio, 0.95))
