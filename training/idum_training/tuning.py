"""Search a model's settings with Optuna. The trials are kept in a file, so a search resumes."""

import hashlib
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import sqlalchemy as sa

from idum.errors import IdumError, quoted
from idum.settings import Device, settings
from idum.tables import Source, Table
from idum_training.log import Roles, read_log
from idum_training.models import hyper_for
from idum_training.study import Fitted, Progress, Study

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
    progress: Progress = lambda _: None,
    **columns: Any,
) -> dict[str, Any]:
    """Run until the search has `trials` finished trials, the first of them the defaults.

    Trials are judged by held-out R-loss. `settings` in the result is what `train` takes.
    """
    defaults, roles = asdict(hyper_for(model)), Roles(treatment, outcome, **columns)
    if trials < 1:
        raise IdumError(f"--trials should be 1 or more; got {trials}.")
    log, users = (
        read_log(Table.of(data, roles.id), roles),
        None if target is None else Table.of(target),
    )
    prepared, ranges = (
        Study(log, seed, settings(device=device).device),
        SHARED | RANGES.get(model, {}),
    )
    # Another log, model or seed is another search, and may share the file.
    name = hashlib.sha256(repr((log.checksum(), log.roles, model, seed)).encode()).hexdigest()[:16]

    def objective(trial: optuna.Trial) -> float:
        progress(f"Trial {len(finished()) + 1} of {trials}")
        chosen = {key: trial.suggest_float(key, *ends, log=True) for key, ends in ranges.items()}
        chosen |= {key: trial.suggest_categorical(key, sizes) for key, sizes in SIZES.items()}
        return _loss(prepared.fit(model, hyper_for(model, chosen), users))

    def finished() -> list[optuna.trial.FrozenTrial]:
        return search.get_trials(states=[optuna.trial.TrialState.COMPLETE])

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    storage = _open(Path(study))
    try:
        search = optuna.create_study(storage=storage, study_name=name, load_if_exists=True)
        search.sampler = optuna.samplers.TPESampler(seed=seed + len(search.trials))
        if not finished():
            search.enqueue_trial({key: defaults[key] for key in (*ranges, *SIZES)})
        search.optimize(objective, max(0, trials - len(finished())))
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


def _open(path: Path) -> optuna.storages.RDBStorage:
    try:
        return optuna.storages.RDBStorage(f"sqlite:///{path.absolute()}")
    except sa.exc.DatabaseError as error:
        raise IdumError(f"{quoted(path)} cannot hold a search: {error.orig}.") from None


def _loss(fitted: Fitted) -> float:
    """The R-loss, as a share of the loss of predicting no effect."""
    nuisance = fitted.job.nuisance
    left = nuisance.surprise - (nuisance.lottery[:, 1:] * fitted.assessment.uplift).sum(1)
    return float(
        np.average(left**2, weights=nuisance.correction)
        / np.average(nuisance.surprise**2, weights=nuisance.correction)
    )
