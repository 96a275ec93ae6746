"""Search a model's settings with Optuna. The trials are kept in a file, so a search resumes."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import sqlalchemy as sa

from idum.errors import IdumError, quoted
from idum.settings import Device, settings
from idum.tables import Source, Table
from idum_training.data.log import read_log
from idum_training.data.roles import Roles
from idum_training.models.registry import check_target, hyper_for
from idum_training.study import Fitted, PreparedLog, Progress

Chosen = dict[str, Any]
SIZES = {"hidden": (16, 32, 64, 128), "code": (8, 16, 32)}
SHARED = {"learning_rate": (1e-3, 3e-2), "ridge": (1e-7, 1e-2)}
IDUM = {"balance": (1e-3, 1e-1), "monotonicity": (1e-4, 1e-1), "kl": (1e-4, 1e-1)}
RANGES = {
    "idum": IDUM | {"sparsity": (0.03, 1.0)},
    "idum-paper": IDUM | {"separability": (1e-3, 1e-1)},
    "cfrnet-mmd": {"balance": (1e-3, 1.0)},
    "cfrnet-wass": {"balance": (1e-3, 1.0)},
    "gbr": {"decorrelation": (1e-2, 1e2)},
    "dgbr": {"decorrelation": (1e-2, 1e2)},
}
"""Searched on a log scale, beside `SHARED` and `SIZES`."""


def tune(
    data: Source | Table,
    *,
    treatment: str,
    outcome: str,
    model: str = "idum",
    trials: int = 20,
    study: str | os.PathLike[str] = "idum-tuning.db",
    target: Source | Table | None = None,
    seed: int = 0,
    device: Device | None = None,
    ray: str | None = None,
    progress: Progress = lambda _: None,
    **columns: Any,
) -> dict[str, Any]:
    """Run until the search has `trials` finished trials, the first of them the defaults.

    Trials are judged by held-out R-loss. `settings` in the result is what `train` takes. With
    `ray`, a cluster's address, as many trials run at once as it has room for.
    """
    defaults, roles = asdict(hyper_for(model)), Roles(treatment, outcome, **columns)
    check_target([model], target)
    if trials < 1:
        raise IdumError(f"--trials should be 1 or more; got {trials}.")
    log, users = (
        read_log(Table.of(data, roles.id), roles),
        None if target is None else Table.of(target),
    )
    prepared, ranges = (
        PreparedLog(log, seed, settings(device=device).device),
        SHARED | RANGES.get(model, {}),
    )
    # Another log, model or seed is another search, and may share the file.
    name = hashlib.sha256(repr((log.checksum(), log.roles, model, seed)).encode()).hexdigest()[:16]

    def loss(chosen: Chosen) -> float:
        return _loss(prepared.fit(model, hyper_for(model, chosen), users))

    def suggest(trial: optuna.Trial) -> Chosen:
        chosen = {key: trial.suggest_float(key, *ends, log=True) for key, ends in ranges.items()}
        return chosen | {key: trial.suggest_categorical(key, each) for key, each in SIZES.items()}

    def finished() -> list[optuna.trial.FrozenTrial]:
        return search.get_trials(states=[optuna.trial.TrialState.COMPLETE])

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    storage = _open(Path(study))
    try:
        search = optuna.create_study(storage=storage, study_name=name, load_if_exists=True)
        search.sampler = optuna.samplers.TPESampler(seed=seed + len(search.trials))
        if not finished():
            search.enqueue_trial({key: defaults[key] for key in (*ranges, *SIZES)})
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
            "default_loss": finished()[0].value,
            "settings": search.best_params,
        }
    finally:
        storage.remove_session()
        storage.engine.dispose()


@contextmanager
def _runner(
    loss: Callable[[Chosen], float], address: str | None, gpu: bool
) -> Iterator[tuple[Callable[[list[Chosen]], list[float]], int]]:
    """What judges a list of settings, and how many it takes at once."""
    if address is None:
        yield lambda several: list(map(loss, several)), 1
        return
    import ray

    from idum.cluster import connected

    with connected(address):
        shared = ray.put(loss)  # It holds the log, which is then sent to each node once.
        task: Any = ray.remote(num_gpus=int(gpu))(lambda judge, chosen: judge(chosen))
        room = int(ray.cluster_resources().get("GPU" if gpu else "CPU", 1))
        yield lambda several: ray.get([task.remote(shared, each) for each in several]), room


def _open(path: Path) -> optuna.storages.RDBStorage:
    try:
        return optuna.storages.RDBStorage(f"sqlite:///{path.absolute()}")
    except sa.exc.DatabaseError as error:
        raise IdumError(f"{quoted(path)} cannot hold a search: {error.orig}.") from None


def _loss(fitted: Fitted) -> float:
    """The R-loss, as a share of the loss of predicting no effect."""
    nuisance = fitted.job.nuisance
    change = fitted.job.log.roles.sign * fitted.assessment.uplift
    left = nuisance.outcome_residual - (nuisance.lottery[:, 1:] * change).sum(1)
    return float(
        np.average(left**2, weights=nuisance.correction)
        / np.average(nuisance.outcome_residual**2, weights=nuisance.correction)
    )
