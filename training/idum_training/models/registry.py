"""The models by name. Each is a network and a loss, given to the one fit loop."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError
from torch import nn

from idum.errors import IdumError, explained, listed, quoted
from idum_training.models.baselines import networks
from idum_training.models.baselines.global_balance import fit_dgbr
from idum_training.models.context import FitContext
from idum_training.models.ensemble.blend import fit_blend
from idum_training.models.fit import fit
from idum_training.models.idum.network import Idum
from idum_training.models.learner import Learner
from idum_training.models.settings import DEFAULT_MODEL, Hyper
from idum_training.nuisance.trees import cross_fit

Fitter = Callable[[FitContext], nn.Module]
"""The network that it returns takes [rows, columns] to [members, rows, 1 + arms]."""


@dataclass(frozen=True)
class Recipe:
    fit: Fitter
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Where this model's defaults differ from `Hyper`'s."""


def _plain(network: type[Learner]) -> Fitter:
    def fitter(job: FitContext) -> nn.Module:
        return fit(
            network(job.task, job.hyper), job.data | {"weight": job.data["weight"] * job.balancing}
        )

    return fitter


def _teed(job: FitContext) -> nn.Module:
    """Rows weigh more where they resemble the target's users, and where their effect is precise."""
    assert job.target is not None
    rows = len(job.fold)
    both = np.vstack([job.log.x, job.target])
    fold = np.append(job.fold, np.arange(len(job.target)) % job.task.members)
    is_target = (np.arange(len(both)) >= rows).astype(np.int64)
    forest = cross_fit(
        both,
        is_target,
        fold,
        categorical=job.log.categorical,
        objective="binary",
        most_rounds=100,
        seed=job.seed,
    )
    chance = forest.out_of_fold(both, fold)[:rows].clip(1e-6, 1 - 1e-6)
    ratio = chance / (1 - chance)
    ratio = ratio.clip(max=np.quantile(ratio, 0.95))
    propensity = job.nuisance.propensity
    reliability = 1 / (1 / propensity[:, :1].clip(1e-6) + 1 / propensity[:, 1:].clip(1e-6))
    more = {
        "weight": job.tensor(ratio / ratio.mean()),
        "effects": job.tensor(job.nuisance.evidence(None).effects),
        "reliability": job.tensor(reliability / reliability.mean()),
    }
    return fit(networks.Teed(job.task, job.hyper), job.data | more)


MODELS = {
    "idum": Recipe(fit_blend, DEFAULT_MODEL),
    "idum-paper": Recipe(_plain(Idum)),
    "s-learner": Recipe(_plain(networks.SLearner)),
    "t-learner": Recipe(_plain(networks.TLearner)),
    "tarnet": Recipe(_plain(networks.Tarnet)),
    "cfrnet-mmd": Recipe(_plain(networks.Cfrnet), {"discrepancy": "mmd"}),
    "cfrnet-wass": Recipe(_plain(networks.Cfrnet), {"discrepancy": "wasserstein"}),
    "dragonnet": Recipe(_plain(networks.Dragonnet)),
    "euen": Recipe(_plain(networks.Euen)),
    "unite": Recipe(_plain(networks.Unite)),
    "teed": Recipe(_teed),
    "gbr": Recipe(_plain(networks.Gbr), {"global_balance": True}),
    "dgbr": Recipe(lambda job: fit_dgbr(job.task, job.hyper, job.data), {"sparsity": 1.5}),
}


def check_target(models: Collection[str], target: object) -> None:
    if "teed" in models and target is None:
        raise IdumError("The model teed needs --target FILE: the users that it is meant for.")


def hyper_for(model: str, settings: Mapping[str, object] | None = None) -> Hyper:
    """The model's defaults, with the user's `settings` laid over them."""
    if model not in MODELS:
        raise IdumError(
            f"There is no model {quoted(model)}. The models are {listed(MODELS, len(MODELS))}."
        )
    names = [setting.name for setting in fields(Hyper)]
    if unknown := [name for name in settings or {} if name not in names]:
        raise IdumError(
            f"There is no setting {listed(unknown)}. The settings are {', '.join(names)}."
        )
    try:
        return TypeAdapter(Hyper).validate_python({**MODELS[model].settings, **(settings or {})})
    except ValidationError as error:
        raise IdumError(explained(error)) from None
