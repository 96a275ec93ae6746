"""The models by name. To add one, give `MODELS` its settings class and what fits it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, fields
from typing import Any

from pydantic import TypeAdapter, ValidationError

from idum.errors import IdumError, explained, listed, quoted
from idum_training.models.baselines import networks
from idum_training.models.baselines.fitting import fit_cfrnet, fit_dgbr, fit_teed
from idum_training.models.baselines.settings import (
    CfrnetSettings,
    DgbrSettings,
    GbrSettings,
    TeedSettings,
    WassersteinCfrnetSettings,
)
from idum_training.models.context import FitContext
from idum_training.models.ensemble.blend import fit_blend
from idum_training.models.ensemble.settings import EnsembleSettings
from idum_training.models.fit import fit
from idum_training.models.idum.network import Idum
from idum_training.models.idum.settings import IdumSettings
from idum_training.models.learner import Learner, NetworkSpec
from idum_training.models.settings import ModelSettings, NetworkSettings
from idum_training.models.trained import Trained


@dataclass(frozen=True)
class Recipe[Settings: ModelSettings]:
    """How to make one model."""

    settings: type[Settings]
    fit: Callable[[FitContext[Settings]], Trained]
    needs_target: bool = False

    @property
    def setting_names(self) -> list[str]:
        return [setting.name for setting in fields(self.settings)]


def _members[Settings: ModelSettings](
    settings: type[Settings],
    fit_members: Callable[[FitContext[Settings]], Learner],
    needs_target: bool = False,
) -> Recipe[Settings]:
    """A model that is served as the mean of a learner's members."""

    def fit_all(context: FitContext[Settings]) -> Trained:
        return Trained.of_members(fit_members(context), context.data)

    return Recipe(settings, fit_all, needs_target)


def _one_network[Settings: ModelSettings](
    settings: type[Settings], network: Callable[[NetworkSpec, Settings], Learner]
) -> Recipe[Settings]:
    """A model that is one network, given once to the fit loop."""

    def fit_network(context: FitContext[Settings]) -> Learner:
        learner = network(context.spec, context.settings)
        return fit(learner, context.weighted(context.data["weight"]))

    return _members(settings, fit_network)


MODELS: dict[str, Recipe[Any]] = {
    "idum": Recipe(EnsembleSettings, fit_blend),
    "idum-paper": _one_network(IdumSettings, Idum),
    "s-learner": _one_network(NetworkSettings, networks.SLearner),
    "t-learner": _one_network(NetworkSettings, networks.TLearner),
    "tarnet": _one_network(NetworkSettings, networks.Tarnet),
    "cfrnet-mmd": _members(CfrnetSettings, fit_cfrnet),
    "cfrnet-wass": _members(WassersteinCfrnetSettings, fit_cfrnet),
    "dragonnet": _one_network(NetworkSettings, networks.Dragonnet),
    "euen": _one_network(NetworkSettings, networks.Euen),
    "unite": _one_network(NetworkSettings, networks.Unite),
    "teed": _members(TeedSettings, fit_teed, needs_target=True),
    "gbr": _one_network(GbrSettings, networks.Gbr),
    "dgbr": _members(
        DgbrSettings, lambda context: fit_dgbr(context.spec, context.settings, context.data)
    ),
}


def check_target(models: Collection[str], target: object) -> None:
    """Raise unless there is a `--target` exactly when one of these models needs one."""
    takers = [name for name, recipe in MODELS.items() if recipe.needs_target]
    needing = [name for name in takers if name in models]
    if needing and target is None:
        raise IdumError(
            f"The model {needing[0]} needs --target FILE: the users that it is meant for."
        )
    if target is not None and not needing:
        raise IdumError(f"Only the model {' or '.join(takers)} takes --target.")


def settings_for(model: str, changes: Mapping[str, object] | None = None) -> ModelSettings:
    """The model's default settings, with the user's `changes` checked and laid over them."""
    if model not in MODELS:
        raise IdumError(
            f"There is no model {quoted(model)}. The models are {listed(MODELS, len(MODELS))}."
        )
    recipe = MODELS[model]
    if unknown := [name for name in changes or {} if name not in recipe.setting_names]:
        raise IdumError(
            f"There is no setting {listed(unknown)} in the model {model}. "
            f"Its settings are {', '.join(recipe.setting_names)}."
        )
    try:
        return TypeAdapter(recipe.settings).validate_python(dict(changes or {}))
    except ValidationError as error:
        raise IdumError(explained(error)) from None
