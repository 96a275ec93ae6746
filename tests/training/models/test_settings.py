"""A model takes the settings that change it, and no others."""

from dataclasses import asdict

import pytest

from idum import IdumError
from idum_training import compare, train, tune
from idum_training.models.registry import MODELS, settings_for
from tests.support.logs import experiment

EVERY = {"learning_rate", "batch", "rounds", "patience", "ridge", "screen"}
WIDTHS = {"hidden", "code"}
BALANCING = {"global_balance", "decorrelation"}
NETWORK = EVERY | WIDTHS | BALANCING
CFRNET = NETWORK | {"balance", "discrepancy"}
PNS = {"invariance", "monotonicity", "monotonicity_sign", "separability", "margin", "kl"}
MASK = {"mask", "keep", "temperature", "served_mask", "shared_mask"}
PAPER = CFRNET | PNS | MASK | {"sampled_share", "regularise_every"}
SETTINGS = {
    "idum": PAPER - BALANCING | {"trees", "gaussian_process"},
    "idum-paper": PAPER,
    **dict.fromkeys(["s-learner", "t-learner", "tarnet", "dragonnet", "euen", "unite"], NETWORK),
    **dict.fromkeys(["cfrnet-mmd", "cfrnet-wass"], CFRNET),
    "teed": EVERY | WIDTHS,
    "gbr": EVERY | BALANCING,
    "dgbr": EVERY | WIDTHS | {"decorrelation", "reconstruction", "sparsity"},
}
ROLES = {"treatment": "t", "outcome": "y"}


@pytest.mark.parametrize("model", MODELS)
def test_a_model_takes_its_own_settings_as_text(model):
    defaults = asdict(settings_for(model))
    assert defaults.keys() == SETTINGS[model]
    as_text = {name: str(value) for name, value in defaults.items()}
    assert asdict(settings_for(model, as_text | {"rounds": "7"})) == defaults | {"rounds": 7}


@pytest.mark.parametrize("model", MODELS)
def test_another_models_setting_is_refused_with_a_list_of_its_own(model):
    for name in set().union(*SETTINGS.values()) - SETTINGS[model]:
        with pytest.raises(IdumError, match=f'no setting "{name}" in the model {model}') as error:
            settings_for(model, {name: 1})
        listed = str(error.value).partition("Its settings are ")[2]
        assert set(listed.removesuffix(".").split(", ")) == SETTINGS[model]


@pytest.mark.parametrize("model", MODELS)
def test_every_number_has_limits(model):
    for name, default in asdict(settings_for(model)).items():
        if type(default) in (int, float):
            with pytest.raises(IdumError, match=f"{name}: .*greater than"):
                settings_for(model, {name: -1})


def test_a_search_gives_settings_that_train_takes_and_the_manifest_has_no_others(tmp_path):
    log = experiment(400)
    found = tune(log, **ROLES, model="gbr", trials=1, study=tmp_path / "search.db")["settings"]
    model = train(log, **ROLES, model="gbr", settings=found, store=tmp_path / "models")
    assert model.manifest.settings.keys() == SETTINGS["gbr"] | {"columns", "device"}


@pytest.mark.parametrize(
    ("model", "target", "problem"),
    [("teed", None, "teed needs --target"), ("tarnet", "users.csv", "Only the model teed")],
)
def test_a_target_goes_with_teed_and_no_other_model(model, target, problem):
    for call, choice in (
        (train, {"model": model}),
        (tune, {"model": model}),
        (compare, {"models": [model, "gbr"]}),
    ):
        with pytest.raises(IdumError, match=problem):
            call(experiment(100), **ROLES, **choice, target=target)
