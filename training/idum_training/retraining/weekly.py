"""`retrain`: learn from the logs behind the current model and from every campaign, then promote.

It is made for a scheduler. One run at a time holds the store's lock. The store changes only by
whole steps, and a run is noted as done last of all, so one that was killed is simply run again.
"""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Literal, TypedDict

import msgspec
from filelock import FileLock

from idum.bundle.files import Bundle
from idum.bundle.lineage import HeadToHead, Lineage, Period
from idum.bundle.manifest import Manifest
from idum.bundle.store import Store
from idum.errors import Conflict, TooLittleData
from idum.metrics.results import Finding, Verdict
from idum.settings import Device
from idum.settings import settings as read_settings
from idum.tables import Source, Table
from idum.tables.campaign_logs import OUTCOME, History
from idum.tables.export_columns import DISCOUNT
from idum_training.audit.experiments import audit_each
from idum_training.data.experiment import Experiment
from idum_training.data.roles import Roles
from idum_training.models.registry import MODELS, settings_for
from idum_training.pipeline.bundling import check_ready, publish
from idum_training.pipeline.fitting import FitOptions
from idum_training.pipeline.several_logs import fit_several
from idum_training.prepared_log import Progress
from idum_training.retraining.campaigns import Campaigns
from idum_training.retraining.first_logs import FirstLogs, campaigns_before_files
from idum_training.retraining.promotion import direction, in_words

LOCK = ".retrain.lock"
LAST_RUN = ".retrained"
"""Holds the hash of the inputs of the last run that finished, and the version that it made."""


class Retrained(TypedDict):
    """What `retrain` did."""

    status: Literal["promoted", "kept", "nothing_new"]
    promoted: bool
    detail: str
    version: str | None
    """The model that was trained, whether or not it was promoted."""
    previous: str | None
    current: str | None
    """The current model before the run, and after it."""
    verdict: Verdict | None
    rows: int
    logs: list[Period]
    left_out: dict[str, str]
    """The campaigns that were not learnt from, each with the reason."""
    comparison: HeadToHead | None
    findings: list[Finding]


def retrain(
    read_history: Callable[[], History],
    *,
    logs: Sequence[Source | Table] = (),
    store: str | os.PathLike[str] | None = None,
    device: Device | None = None,
    progress: Progress = lambda _: None,
) -> Retrained:
    """`read_history` gives the ledger's campaigns. `logs` replace the files that are on record."""
    configured = read_settings(store=store, device=device)
    models = Store(configured.store)
    if not models.root.exists() and not (history := read_history()).logs:
        return _nothing_new(None, Campaigns.of(history, None), _no_campaigns(None, models))
    check_ready(models)
    models.root.mkdir(parents=True, exist_ok=True)
    progress("Waiting for any other run")
    with FileLock(models.root / LOCK):
        progress("Reading the campaigns")
        return _run(read_history(), logs, models, configured.device, progress)


def _run(
    history: History,
    logs: Sequence[Source | Table],
    store: Store,
    device: Device,
    progress: Progress,
) -> Retrained:
    current = store.open() if store.current() else None
    manifest = current.manifest if current else None
    campaigns = Campaigns.of(history, manifest)
    roles = campaigns.roles(manifest)
    if logs:
        first = FirstLogs.named(logs, roles.id, store)
    else:
        first = FirstLogs.behind(current, history, store)
    if not (campaigns.logs or logs):
        return _nothing_new(manifest, campaigns, _no_campaigns(manifest, store))
    if campaigns.know_costs or any(DISCOUNT in table.columns for table in first.tables):
        roles = replace(roles, cost=roles.cost or DISCOUNT)
    options = _options(manifest, campaigns, device, progress)
    inputs = _hash(first, campaigns, history.erasures, roles, options)
    if current and _is_done(inputs, current, campaigns, store, named=not first.on_record):
        return _nothing_new(manifest, campaigns, "No outcome has come in since the last run.")

    required = None if manifest is None else [f.name for f in manifest.features if not f.optional]
    before_files = campaigns_before_files(current, campaigns.logs, store)
    try:
        experiments = _experiments(first, campaigns, before_files, history, roles, options)
        fit = fit_several(experiments, roles, options, required)
    except TooLittleData as error:
        return _nothing_new(manifest, campaigns, f"There is too little to learn from yet. {error}")
    learnt = {log.name: int(log.decided.max()) for log in campaigns.logs}
    sources = Lineage(files=first.files, campaigns=learnt, before_files=before_files, inputs=inputs)
    new = publish(fit, options, sources, store)
    lineage = Lineage.of(new.scorer.bundle)
    assert lineage is not None
    detail = _promote(new.manifest, manifest, lineage.comparison, first.lost, store)
    (store.root / LAST_RUN).write_text(f"{inputs} {new.version}")
    promoted = store.current() == new.version
    return {
        "status": "promoted" if promoted else "kept",
        "promoted": promoted,
        "detail": detail,
        "version": new.version,
        "previous": manifest.version if manifest else None,
        "current": store.current(),
        "verdict": new.manifest.validation["verdict"],
        "rows": new.manifest.rows,
        "logs": lineage.periods,
        "left_out": campaigns.left_out,
        "comparison": lineage.comparison,
        "findings": new.manifest.validation["findings"],
    }


def _options(
    current: Manifest | None, campaigns: Campaigns, device: Device, progress: Progress
) -> FitOptions:
    """Those of the current model. One that needs target users takes the latest campaign's."""
    if current is None:
        return FitOptions("idum", settings_for("idum"), 0, device, progress)
    recipe = MODELS[current.model]
    # The default model of format 1 was another, and its settings do not suit today's.
    kept = () if (current.format, current.model) == (1, "idum") else recipe.setting_names
    changes = {name: value for name, value in current.settings.items() if name in kept}
    target = Table(campaigns.logs[-1].rows) if recipe.needs_target and campaigns.logs else None
    settings = settings_for(current.model, changes)
    return FitOptions(current.model, settings, current.seed, device, progress, target)


def _hash(
    first: FirstLogs, campaigns: Campaigns, erasures: int, roles: Roles, options: FitOptions
) -> str:
    checksums = [file.sha256 or os.urandom(8).hex() for file in first.files]
    # Without costs it is as earlier releases had it, so that an upgrade alone is no news.
    columns = {role: name for role, name in asdict(roles).items() if name or role != "cost"}
    described = [checksums, erasures, columns, options.model, asdict(options.settings)]
    digest = hashlib.sha256(msgspec.json.encode(described))
    for log in campaigns.logs:
        digest.update(log.decided.tobytes() + log.rows[OUTCOME].to_numpy().tobytes())
        if log.discounts is not None:
            digest.update(log.discounts.tobytes())
    return digest.hexdigest()


def _is_done(inputs: str, current: Bundle, campaigns: Campaigns, store: Store, named: bool) -> bool:
    """Logs that were `named` are learnt from again if that is how their new paths get recorded."""
    lineage = Lineage.of(current) or Lineage(files=[])
    if named:
        return lineage.inputs == inputs and all(file.find(store.root) for file in lineage.files)
    last_run = store.root / LAST_RUN
    last_inputs, _, made = (last_run.read_text() if last_run.exists() else "").partition(" ")
    # A model that was refused or rolled back is not made again, until a newer one is current.
    if inputs == lineage.inputs or (inputs == last_inputs and current.manifest.version <= made):
        return True
    exported = [file.last_decided for file in lineage.files]
    all_exported = all(log.decided.max() in exported for log in campaigns.logs)
    return lineage.inputs is None and all_exported and not campaigns.know_costs


def _experiments(
    first: FirstLogs,
    campaigns: Campaigns,
    before_files: Sequence[str],
    history: History,
    roles: Roles,
    options: FitOptions,
) -> list[Experiment]:
    """Oldest first, without the users who were deleted."""
    # A log on record has passed the audit, and is not to be asked again whether it was targeted.
    settled = replace(roles, randomised=bool(roles.randomised)) if first.on_record else roles
    files = audit_each(first.tables, first.files, settled, options.seed, options.progress)
    files = [each.filter(~history.erased(each.about["user"])) for each in files]
    options.progress("Reading the campaigns' features")
    earlier: list[Experiment] = []
    later: list[Experiment] = []
    for log in campaigns.logs:
        weeks = Experiment.of_campaign(log, roles).by_week()
        (earlier if log.name in before_files else later).extend(weeks)
    for weeks in (earlier, later):
        weeks.sort(key=lambda week: week.about["decided"].median())  # type: ignore[arg-type, return-value]
    return [*earlier, *files, *later]


def _promote(
    new: Manifest,
    old: Manifest | None,
    comparison: HeadToHead | None,
    lost: str | None,
    store: Store,
) -> str:
    """Promote the new model if it has earned it. Either way, say what was done and why."""
    if old is None:
        return f"Model {new.version} is the first, and is current."
    kept = f"Model {new.version} was stored, but not promoted."
    said = " ".join(filter(None, [in_words(comparison), lost]))
    if store.current() != old.version:
        return f"{kept} Another model was made current while it was being trained."
    if direction(comparison) < 0:
        return f"{kept} {said}"
    if lost and direction(comparison) == 0 and _evidence(new) < _evidence(old):
        return f"{kept} It rests on less evidence than the current one. {said}"
    if lost and old.cost_errors and not new.cost_errors:
        return f"{kept} It does not know what the offers cost, as the current one does. {said}"
    try:
        store.promote(new.version)
    except Conflict as refusal:
        return f"{kept} {refusal} The command is: idum models promote {new.version}"
    return f"Model {new.version} is current. {said}"


def _evidence(model: Manifest) -> float:
    """How precisely its log measures effects: n1 n0 / (n1 + n0), summed over groups and arms."""
    groups = [group for arm in model.validation["arms"].values() for group in arm["calibration"]]
    return sum(g["treated"] * g["control"] / (g["treated"] + g["control"] or 1) for g in groups)


def _no_campaigns(current: Manifest | None, store: Store) -> str:
    no_model = f"There is no model in {store.root.absolute()}. " * (current is None)
    return f"{no_model}No campaign has final outcomes to learn from."


def _nothing_new(current: Manifest | None, campaigns: Campaigns, why: str) -> Retrained:
    version = current.version if current else None
    return {
        "status": "nothing_new",
        "promoted": False,
        "detail": f"Nothing new. {why}",
        "version": None,
        "previous": version,
        "current": version,
        "verdict": None,
        "rows": 0,
        "logs": [],
        "left_out": campaigns.left_out,
        "comparison": None,
        "findings": [],
    }
