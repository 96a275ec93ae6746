"""From a campaign log to a published bundle."""

import os
import secrets
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Unpack

from idum.bundle.files import FINGERPRINTS, HELD_OUT, MODEL, REPORT, checksum
from idum.bundle.manifest import Manifest
from idum.bundle.store import Store
from idum.metrics.results import Validation
from idum.model import Model
from idum.scoring.runtime import load_runtime
from idum.settings import Device
from idum.settings import settings as read_settings
from idum.tables import Source, Table
from idum_training.audit.summary import design_figures
from idum_training.data.finding import new_finding
from idum_training.data.log import read_log
from idum_training.data.roles import Roles, TrainingRoles
from idum_training.evaluation.report import training_report
from idum_training.export.drift_reference import drift_reference
from idum_training.export.fitted_model import FittedModel
from idum_training.export.onnx_graph import export
from idum_training.models.ensemble.blend import Blend
from idum_training.models.global_balance import effective_share
from idum_training.models.registry import check_target, settings_for
from idum_training.prepared_log import PreparedLog, Progress
from idum_training.stability.findings import stability_findings


def train(
    data: Source | Table,
    *,
    model: str = "idum",
    settings: Mapping[str, object] | None = None,
    target: Source | Table | None = None,
    seed: int = 0,
    store: str | os.PathLike[str] | None = None,
    device: Device | None = None,
    progress: Progress = lambda _: None,
    **roles: Unpack[TrainingRoles],
) -> Model:
    """Audit the log, fit a model, check its export, and add it to the store.

    `roles` say which column is what (see `Roles`), and `settings` change the model's defaults. The
    first model in a store becomes current; later ones wait to be promoted.
    """
    log_roles = Roles(**roles)
    configured = read_settings(store=store, device=device)
    model_settings = settings_for(model, settings)
    check_target([model], target)
    destination = Store(configured.store)
    destination.check_writable()
    load_runtime()  # The export is checked with it, so its absence is found now.
    progress("Reading the log")
    prepared = PreparedLog(
        read_log(Table.of(data, log_roles.id), log_roles), seed, configured.device, progress
    )
    fitted = prepared.fit(model, model_settings, None if target is None else Table.of(target))

    progress("Exporting, and checking the export")
    log = fitted.context.log
    created = datetime.now(UTC)
    graph = export(fitted.served, log.x)
    progress("Writing the report")
    importance, dependence = fitted.served.importance()
    manifest = Manifest(
        version=f"{created:%Y%m%d-%H%M%S}-{created.microsecond // 1000:03}{secrets.token_hex(1)}",
        created=created,
        model=model,
        features=log.features,
        treatment=log.roles.treatment,
        control=log.arms.control,
        arms=log.arms.names,
        amounts=log.arms.named_amounts,
        largest_amount=log.arms.largest_amount,
        outcome=log.roles.outcome,
        outcome_kind="binary" if fitted.context.spec.link.kind == "binary" else "amount",
        lower_is_better=log.roles.lower_is_better,
        seed=seed,
        settings={
            "columns": asdict(log.roles),
            "device": prepared.device.type,
            **asdict(model_settings),
        },
        rows=len(log.y),
        data_sha256=log.checksum(),
        validation=_validation(prepared, fitted, importance.tolist()),
        drift=tuple(drift_reference(log, fitted.served, dependence)),
        checksums={},
    )
    files = {
        MODEL: graph,
        HELD_OUT: fitted.held_out.to_bytes(),
        FINGERPRINTS: log.fingerprints().to_bytes(),
        REPORT: training_report(manifest).encode(),
    }
    manifest.checksums = {name: checksum(content) for name, content in files.items()}
    return Model(destination.publish(manifest, files))


def _validation(prepared: PreparedLog, fitted: FittedModel, importance: list[float]) -> Validation:
    """The held-out figures and the findings, as the manifest stores them."""
    log = fitted.context.log
    settings = fitted.context.settings
    network = fitted.served.network
    findings = [
        *prepared.findings,
        *stability_findings(prepared.log, fitted.unstable, settings.screen),
    ]
    if fitted.context.balancing is not None:
        share = effective_share(fitted.context.balancing)
        findings.append(
            new_finding(
                "balancing", f"Under the balancing weights the rows count as {share:.0%} as many."
            )
        )
    by_feature = dict(zip((f.name for f in log.features), importance, strict=True))
    return {
        **fitted.assessment.summary(),
        "lower_is_better": log.roles.lower_is_better,
        "design": design_figures(prepared.design),
        "held_out": "environments" if prepared.holds_out_environments else "users",
        "by_environment": log.by_environment(fitted.assessment),
        "importance": dict(sorted(by_feature.items(), key=lambda item: -item[1])),
        "outcome_spread": float(log.y.std()),
        "unstable": fitted.unstable,
        "blend": network.weights if isinstance(network, Blend) else None,
        "findings": findings,
    }
