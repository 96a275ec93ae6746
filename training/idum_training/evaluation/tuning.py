"""Search a model's settings with Optuna. The trials are kept in a file, so a search resumes."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np
import optuna
import sqlalchemy as sa

from idum.errors import IdumError, quoted
from idum.settings import Device
from idum.settings import settings as read_settings
from idum.tables import Source, Table
from idum_training.data.log import read_log
from idum_training.data.roles import Roles, TrainingRoles
from idum_training.export.fitted_model import FittedModel
from idum_training.models.registry import check_target, settings_for
from idum_training.nuisance.r_loss import r_loss
from idum_training.prepared_log import PreparedLog, Progress

Candidate = dict[str, float]
"""The settings that one trial changes, by name."""
SIZES = {"hidden": (16, 32, 64, 128), "code": (8, 16, 32)}
SHARED = {"learning_rate": (1e-3, 3e-2), "ridge": (1e-7, 1e-2)}
IDUM = {"balance": (1e-3, 1e-1), "monotonicity": (1e-4, 1e-1), "kl": (1e-4, 1e-1)}
RANGES = {
    "idum": IDUM,
    "idum-paper": IDUM | {"separability": (1e-3, 1e-1)},
    "cfrnet-mmd": {"balance": (1e-3, 1.0)},
    "cfrnet-wass": {"balance": (1e-3, 1.0)},
    "gbr": {"decorrelation": (1e-2, 1e2)},
    "dgbr": {"decorrelation": (1e-2, 1e2)},
}
"""Searched on a log scale, beside `SHARED`, and the `SIZES` that the model has."""


class TuningResult(TypedDict):
    """What a search found. The losses are held-out R-losses, where predicting no effect is 1."""

    model: str
    trials: int
    loss: float
    default_loss: float
    settings: Candidate
    """The best trial's, as `train` takes them."""


def tune(
    data: Source | Table,
    *,
    model: str = "idum",
    trials: int = 20,
    study: str | os.PathLike[str] = "idum-tuning.db",
    target: Source | Table | None = None,
    seed: int = 0,
    device: Device | None = None,
    ray: str | None = None,
    progress: Progress = lambda _: None,
    **roles: Unpack[TrainingRoles],
) -> TuningResult:
    """Run until the search has `trials` finished trials, the first of them the defaults.

    Trials are judged by held-out R-loss. `settings` in the result is what `train` takes. With
    `ray`, a cluster's address, as many trials run at once as it has room for.
    """
    defaults = asdict(settings_for(model))
    log_roles = Roles(**roles)
    check_target([model], target)
    if trials < 1:
        raise IdumError(f"--trials should be 1 or more; got {trials}.")
    log = read_log(Table.of(data, log_roles.id), log_roles)
    users = None if target is None else Table.of(target)
    prepared = PreparedLog(log, seed, read_settings(device=device).device)
    ranges = SHARED | RANGES.get(model, {})
    sizes = {key: choices for key, choices in SIZES.items() if key in defaults}
    # Another log, model or seed is another search, and may share the file.
    name = hashlib.sha256(repr((log.checksum(), log.roles, model, seed)).encode()).hexdigest()[:16]

    def loss(candidate: Candidate) -> float:
        return relative_r_loss(prepared.fit(model, settings_for(model, candidate), users))

    def suggest(trial: optuna.Trial) -> Candidate:
        candidate = {key: trial.suggest_float(key, *ends, log=True) for key, ends in ranges.items()}
        return candidate | {
            key: trial.suggest_categorical(key, each) for key, each in sizes.items()
        }

    def finished() -> list[optuna.trial.FrozenTrial]:
        return search.get_trials(states=[optuna.trial.TrialState.COMPLETE])

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    storage = _open(Path(study))
    try:
        search = optuna.create_study(storage=storage, study_name=name, load_if_exists=True)
        search.sampler = optuna.samplers.TPESampler(seed=seed + len(search.trials))
        if not finished():
            search.enqueue_trial({key: defaults[key] for key in (*ranges, *sizes)})
        with _runner(loss, ray, prepared.device.type == "cuda") as (run, at_once):
            while (done := len(finished())) < trials:
                progress(f"Trial {done + 1} of {trials}")
                asked = [search.ask() for _ in range(min(at_once, trials - done))]
                for trial, result in zip(asked, run(list(map(suggest, asked))), strict=True):
                    search.tell(trial, result)
        return {
            "model": model,
            "trials": len(finished()),
            "loss": search.best_value,
            "default_loss": finished()[0].values[0],
            # A resumed search may hold settings that this model does not have.
            "settings": {key: best for key, best in search.best_params.items() if key in defaults},
        }
    finally:
        storage.remove_session()
        storage.engine.dispose()


@contextmanager
def _runner(
    loss: Callable[[Candidate], float], address: str | None, gpu: bool
) -> Iterator[tuple[Callable[[list[Candidate]], list[float]], int]]:
    """Yield a function that gives each candidate's loss, and how many it can run at once."""
    if address is None:
        yield lambda several: list(map(loss, several)), 1
        return
    import ray

    from idum.cluster import connected

    with connected(address):
        shared = ray.put(loss)  # It holds the log, which is then sent to each node once.
        on_cluster: Any = ray.remote(num_gpus=int(gpu))(lambda judge, candidate: judge(candidate))
        room = int(ray.cluster_resources().get("GPU" if gpu else "CPU", 1))
        yield lambda several: ray.get([on_cluster.remote(shared, each) for each in several]), room


def _open(path: Path) -> optuna.storages.RDBStorage:
    try:
        return optuna.storages.RDBStorage(f"sqlite:///{path.absolute()}")
    except sa.exc.DatabaseError as error:
        raise IdumError(f"{quoted(path)} cannot hold a search: {error.orig}.") from None


def relative_r_loss(fitted: FittedModel) -> float:
    """The held-out R-loss, as a share of the loss of predicting no effect."""
    nuisance = fitted.context.nuisance
    residuals = nuisance.outcome_residual, nuisance.treatment_residual[:, 1:]
    change = fitted.context.log.roles.sign * fitted.assessment.uplift
    no_effect = r_loss(*residuals, np.zeros_like(change), nuisance.correction)
    return r_loss(*residuals, change, nuisance.correction) / no_effect
