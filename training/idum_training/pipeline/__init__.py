"""From campaign logs to a published bundle."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Unpack

from idum.bundle.lineage import Lineage
from idum.bundle.store import Store
from idum.errors import IdumError
from idum.model import Model
from idum.settings import Device
from idum.settings import settings as read_settings
from idum.tables import Source, Table
from idum_training.audit.experiments import audit_each, log_file, spelled_as_in_any
from idum_training.costs.evidence import refuse_too_few_discounts
from idum_training.data.roles import Roles, TrainingRoles
from idum_training.models.registry import check_target, settings_for
from idum_training.pipeline.bundling import check_ready, publish
from idum_training.pipeline.fitting import FitOptions, fit_one
from idum_training.pipeline.several_logs import fit_several
from idum_training.prepared_log import Progress


def train(
    data: Source | Table | Sequence[Source | Table],
    *more: Source | Table,
    model: str = "idum",
    settings: Mapping[str, object] | None = None,
    target: Source | Table | None = None,
    seed: int = 0,
    store: str | os.PathLike[str] | None = None,
    device: Device | None = None,
    progress: Progress = lambda _: None,
    **roles: Unpack[TrainingRoles],
) -> Model:
    """Audit the logs, fit a model, check its export, and add it to the store.

    Give one log or several, oldest first, in a list or one after another. `roles` say which column
    is what (see `Roles`), and `settings` change the model's defaults. The first model in a store
    becomes current; later ones wait to be promoted.
    """
    log_roles = Roles(**roles)
    configured = read_settings(store=store, device=device)
    model_settings = settings_for(model, settings)
    check_target([model], target)
    destination = Store(configured.store)
    check_ready(destination)
    progress("Reading the log")
    sources = [*(data if isinstance(data, list | tuple) else [data]), *more]
    if not sources:
        raise IdumError("Give at least one log to learn from.")
    tables = [Table.of(source, log_roles.id) for source in sources]
    files = [log_file(table, destination.root) for table in tables]
    users = None if target is None else Table.of(target)
    options = FitOptions(model, model_settings, seed, configured.device, progress, users)
    if len(tables) == 1:
        fit = fit_one(tables[0], files[0], log_roles, options)
    else:
        log_roles = spelled_as_in_any(tables, log_roles)
        experiments = audit_each(tables, files, log_roles, seed, progress)
        log_roles = replace(log_roles, control=experiments[0].arms.control)
        refuse_too_few_discounts(log_roles.cost, experiments)
        fit = fit_several(experiments, log_roles, options)
    return publish(fit, options, Lineage(files=files), destination)
