"""From a fitted model to a published bundle."""

import secrets
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime

from idum.bundle.files import FINGERPRINTS, HELD_OUT, LINEAGE, MODEL, REPORT, checksum
from idum.bundle.lineage import HeadToHead, Lineage
from idum.bundle.manifest import Manifest
from idum.bundle.store import Store
from idum.errors import IdumError
from idum.metrics.results import Validation
from idum.model import Model
from idum.scoring.held_out import HeldOut
from idum.scoring.runtime import load_runtime
from idum_training.audit.summary import design_figures
from idum_training.data.finding import new_finding
from idum_training.data.fingerprints import write_fingerprints
from idum_training.evaluation.head_to_head import Predictions, comparable, head_to_head
from idum_training.evaluation.report import training_report
from idum_training.export.drift_reference import drift_reference
from idum_training.export.fitted_model import FittedModel
from idum_training.export.onnx_graph import export
from idum_training.models.ensemble.blend import Blend
from idum_training.models.global_balance import effective_share
from idum_training.pipeline.fitting import Fit, FitOptions


def check_ready(store: Store) -> None:
    """Refuse now what would stop the bundle from being made after the fit."""
    store.check_writable()
    load_runtime()  # The export is checked with it.


def publish(fit: Fit, options: FitOptions, lineage: Lineage, store: Store) -> Model:
    """Export the model, compare it with the store's current one, and add it to the store."""
    fitted = fit.fitted
    options.progress("Exporting, and checking the export")
    log = fitted.context.log
    created = datetime.now(UTC)
    graph = export(fitted.served, log.x)
    options.progress("Writing the report")
    importance, dependence = fitted.served.importance()
    manifest = Manifest(
        version=f"{created:%Y%m%d-%H%M%S}-{created.microsecond // 1000:03}{secrets.token_hex(1)}",
        created=created,
        model=options.model,
        features=log.features,
        treatment=log.roles.treatment,
        control=log.arms.control,
        arms=log.arms.names,
        amounts=log.arms.named_amounts,
        largest_amount=log.arms.largest_amount,
        outcome=log.roles.outcome,
        outcome_kind="binary" if fitted.context.spec.link.kind == "binary" else "amount",
        lower_is_better=log.roles.lower_is_better,
        cost_errors=fitted.cost_errors,
        seed=options.seed,
        settings={
            "columns": asdict(log.roles),
            "device": fit.prepared.device.type,
            **asdict(options.settings),
        },
        rows=fit.rows,
        data_sha256=log.checksum(),
        validation=_validation(fit, importance.tolist()),
        drift=tuple(drift_reference(log.take(log.typical), fitted.served, dependence)),
        checksums={},
    )
    found = {"periods": list(fit.periods), "comparison": _against_current(fit, manifest, store)}
    files = {
        MODEL: graph,
        HELD_OUT: _held_out(fitted).to_bytes(),
        FINGERPRINTS: write_fingerprints(fit.fingerprints),
        LINEAGE: lineage.model_copy(update=found).model_dump_json(indent=1).encode(),
        REPORT: training_report(manifest).encode(),
    }
    manifest.checksums = {name: checksum(content) for name, content in files.items()}
    return Model(store.publish(manifest, files))


def _held_out(fitted: FittedModel) -> HeldOut:
    """For joined logs: a sample of all users, open to the arms that any log tried on their like."""
    log = fitted.context.log
    held = fitted.held_out
    if not log.joined:
        return held
    scores = replace(held.scores, supported=fitted.assessment.supported)
    rows = log.typical
    return HeldOut(scores[rows], held.effects[rows], held.user[rows])  # type: ignore[index]


def _against_current(fit: Fit, manifest: Manifest, store: Store) -> HeadToHead | None:
    """On the rows that the current model never saw, by this one's out-of-fold predictions."""
    current = None
    with suppress(IdumError):  # There is none, or it is damaged and about to be replaced.
        current = Model(store.open())
    if current is None or not comparable(manifest, current.manifest):
        return None
    theirs = Predictions.of(current, fit.experiments())
    ours = fit.fitted.assessment
    rows = fit.fitted.context.log.source_row
    return head_to_head(
        ours.evidence,
        ours.arms,
        theirs.unseen[rows],
        (manifest, ours.uplift),
        (current.manifest, theirs.uplift[rows]),
    )


def _validation(fit: Fit, importance: list[float]) -> Validation:
    """The held-out figures and the findings, as the manifest stores them."""
    prepared = fit.prepared
    fitted = fit.fitted
    log = fitted.context.log
    network = fitted.served.network
    findings = [*fit.findings]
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
        "rows": fit.rows,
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
