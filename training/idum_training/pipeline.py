"""From a campaign log to a published bundle."""

import os
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime

from idum.bundle.files import FINGERPRINTS, HELD_OUT, MODEL, REPORT, checksum
from idum.bundle.manifest import Manifest
from idum.bundle.store import Store
from idum.errors import IdumError
from idum.metrics.results import Validation
from idum.model import Model
from idum.scoring.runtime import load_runtime
from idum.settings import Device
from idum.settings import settings as read_settings
from idum.tables import Source, Table
from idum_training.audit.summary import design_figures
from idum_training.data.finding import Finding
from idum_training.data.log import read_log
from idum_training.data.roles import Roles
from idum_training.evaluation.report import training_report
from idum_training.export.drift_reference import drift_reference
from idum_training.export.onnx_graph import export
from idum_training.models.baselines.global_balance import effective_share
from idum_training.models.ensemble.blend import Blend
from idum_training.models.registry import check_target, hyper_for
from idum_training.study import Fitted, PreparedLog, Progress


def train(
    data: Source | Table,
    *,
    treatment: str,
    outcome: str,
    control: str | int | None = None,
    id: str | None = None,
    environment: str | None = None,
    propensity: str | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    keep: Sequence[str] = (),
    cluster: str | None = None,
    randomised: bool | None = None,
    lower_is_better: bool = False,
    model: str = "idum",
    settings: Mapping[str, object] | None = None,
    target: Source | Table | None = None,
    seed: int = 0,
    store: str | os.PathLike[str] | None = None,
    device: Device | None = None,
    progress: Progress = lambda _: None,
) -> Model:
    """Audit the log, fit a model, check its export, and add it to the store.

    The first model in a store becomes current; later ones wait to be promoted.
    """
    chosen, hyper = read_settings(store=store, device=device), hyper_for(model, settings)
    check_target([model], target)
    if target is not None and model != "teed":
        raise IdumError("Only the model teed takes --target.")
    destination = Store(chosen.store)
    destination.check_writable()
    load_runtime()  # The export is checked with it, so its absence is found now.
    roles = Roles(
        treatment,
        outcome,
        control,
        id,
        environment,
        propensity,
        ignore,
        categorical,
        keep,
        cluster,
        randomised,
        lower_is_better,
    )
    progress("Reading the log")
    study = PreparedLog(read_log(Table.of(data, id), roles), seed, chosen.device, progress)
    fitted = study.fit(model, hyper, None if target is None else Table.of(target))

    progress("Exporting, and checking the export")
    log, created = fitted.job.log, datetime.now(UTC)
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
        outcome=log.roles.outcome,
        outcome_kind="binary" if fitted.job.task.link.kind == "binary" else "amount",
        lower_is_better=lower_is_better,
        seed=seed,
        settings={"columns": asdict(log.roles), "device": study.device.type, **asdict(hyper)},
        rows=len(log.y),
        data_sha256=log.checksum(),
        validation=_validation(study, fitted, importance.tolist()),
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


def _validation(study: PreparedLog, fitted: Fitted, importance: list[float]) -> Validation:
    log, hyper, network = fitted.job.log, fitted.job.hyper, fitted.served.network
    findings = [*study.findings, *study.stability_findings(hyper)]
    if hyper.global_balance:
        share = effective_share(fitted.job.balancing)
        findings.append(
            Finding(
                "balancing", f"Under the balancing weights the rows count as {share:.0%} as many."
            )
        )
    moves = dict(zip((f.name for f in log.features), importance, strict=True))
    return {
        **fitted.assessment.summary(),
        "lower_is_better": log.roles.lower_is_better,
        "design": design_figures(study.design),
        "held_out": "environments" if study.holds_out_environments else "users",
        "by_environment": log.by_environment(fitted.assessment),
        "importance": dict(sorted(moves.items(), key=lambda item: -item[1])),
        "outcome_spread": float(log.y.std()),
        "unstable": fitted.unstable,
        "blend": network.weights if isinstance(network, Blend) else None,
        "findings": [finding.stored() for finding in findings],
    }
