"""Judge a stored model on a log that it did not learn from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from idum.allocation import Rule, allocate
from idum.allocation.rule import Amount, OfferCosts
from idum.arrays import Flags
from idum.bundle.files import FINGERPRINTS
from idum.bundle.manifest import Manifest
from idum.errors import IdumError, listed
from idum.features.schema import Feature, describe
from idum.metrics import results
from idum.metrics.assessment import Assessment
from idum.metrics.doubly_robust import DoublyRobustScores
from idum.metrics.intervals import Mean
from idum.model import Model
from idum.scoring.scorer import Scores
from idum.tables import Source, Table, find_column
from idum_training.audit.design import Design, read_design
from idum_training.audit.summary import design_figures, design_findings
from idum_training.data import folds
from idum_training.data.finding import Finding
from idum_training.data.fingerprints import Fingerprints
from idum_training.data.log import Log, read_log
from idum_training.data.roles import Roles

MOST_SEEN = 0.9
"""Of a log's rows. Past this it is the training log again, and what is left is an accident."""


@dataclass(frozen=True)
class EvaluationSet:
    """A log, and what it says of each arm. It judges any model that knows those arms."""

    design: Design
    table: Table
    findings: list[results.Finding]

    @classmethod
    def of(
        cls, table: Table, models: Sequence[Model], columns: Mapping[str, Any]
    ) -> "EvaluationSet":
        """Columns have the names that they had in training, unless `columns` gives others."""
        manifests = [model.manifest for model in models]
        if len({manifest.lower_is_better for manifest in manifests}) > 1:
            raise IdumError("One of these models is to lower its outcome, and another to raise it.")
        roles = _roles(table, manifests[0], columns)
        features = _features(table, manifests)
        log = read_log(table, roles, features)
        findings = list(log.findings)
        seen = np.any([_learnt_from(model, table, log) for model in models], 0)
        if seen.any():
            findings.append(_leaving_out(seen))
            table = Table(table.read().filter(~seen))
            log = read_log(table, roles, features)
        log = log.shuffled()
        design = read_design(log, folds.by_user(log, seed=0), seed=0)
        return cls(design, table, [f.stored() for f in (*findings, *design_findings(design))])

    @property
    def log(self) -> Log:
        return self.design.log

    @property
    def evidence(self) -> DoublyRobustScores:
        return self.design.evidence

    def assess(self, model: Model) -> tuple[Assessment, Scores]:
        """The scores' rows and arms are in the log's order."""
        manifest, log = model.manifest, self.log
        arms = [find_column(name, manifest.arms) for name in log.arms.names]
        if None in arms:
            raise IdumError(
                f"The log has the arms {listed(log.arms.names)}, "
                f"and the model knows {listed(manifest.arms)}."
            )
        scores = model.scorer(model.scorer.encoder.frame(self.table.read())[log.source_row])
        order = [manifest.arms.index(arm or "") for arm in arms]
        supported = scores.supported[:, order] & self.evidence.possible
        scores = replace(scores, uplift=scores.uplift[:, order], supported=supported)
        assessment = Assessment(self.evidence, log.arms.names, scores.uplift, supported)
        self.design.refuse_opposite_signs(would_spend=assessment.verdict != "no_effect")
        return assessment, scores

    def policy(
        self, manifest: Manifest, scores: Scores, rule: Rule
    ) -> tuple[results.PolicyFigures, Mean]:
        """What the rule would have spent on these users, and the terms of its gain."""
        names, users = self.log.arms.names, len(scores.ood)
        rule = rule.model_copy(update={"force": True})  # Judging a policy spends nothing.
        allocation = allocate(
            manifest.model_copy(update={"arms": names}), scores, list(map(str, range(users))), rule
        )
        codes = (
            allocation.assignments["offer"]
            .replace_strict(names, range(1, 1 + len(names)), default=0, return_dtype=pl.Int64)
            .to_numpy()
        )
        gain = self.evidence.mean(
            users * (codes > 0) * self.evidence.effects[np.arange(users), codes - 1]
        )
        figures: results.PolicyFigures = {
            "offers": int(np.count_nonzero(codes)),
            "spend": float(allocation.spend),
            "incremental": gain.interval(),
        }
        if rule.value is not None:
            figures["profit"] = self.evidence.mean(
                rule.value * gain.values - float(allocation.spend)
            ).interval()
        return figures, gain


def _roles(table: Table, manifest: Manifest, columns: Mapping[str, Any]) -> Roles:
    trained: Mapping[str, Any] = manifest.settings["columns"]
    roles = {role: trained[role] for role in ("treatment", "outcome", "control")}
    for role in ("id", "environment", "propensity", "cluster"):
        roles[role] = trained.get(role) and find_column(trained[role], table.columns)
    named = {role: name for role, name in columns.items() if name is not None}
    return Roles(**roles | named, lower_is_better=manifest.lower_is_better)


def _features(table: Table, manifests: Sequence[Manifest]) -> list[Feature]:
    """The models' own, and those that the screen dropped, which may still confound."""
    features = {feature.name: feature for manifest in manifests for feature in manifest.features}
    dropped = {
        column: name in manifest.settings["columns"]["categorical"]
        for manifest in manifests
        for name in manifest.validation["unstable"]
        if (column := find_column(name, table.columns)) and name not in features
    }
    frame = table.read()
    return [*features.values(), *(describe(frame[name], dropped[name]) for name in dropped)]


def _learnt_from(model: Model, table: Table, log: Log) -> Flags:
    """[rows]. A bundle of format 1 knows only the checksum of its whole log."""
    bundle = model.scorer.bundle
    if bundle.manifest.features != log.features:
        log = replace(
            log, features=bundle.manifest.features, x=model.scorer.encoder.frame(table.read())
        )
    if log.checksum() == bundle.manifest.data_sha256:
        return np.ones(len(log.y), bool)
    if FINGERPRINTS not in bundle.manifest.checksums:
        return np.zeros(len(log.y), bool)
    return Fingerprints.from_bytes(bundle.read(FINGERPRINTS)).found_in(log.fingerprints())


def _leaving_out(seen: Flags) -> Finding:
    if seen.mean() > MOST_SEEN:
        raise IdumError(
            f"The model learnt from this log ({seen.sum():,} of its {len(seen):,} rows), so it "
            "would flatter the model. Use a later or held-out log."
        )
    return Finding(
        "learnt_rows",
        f"The model learnt from {seen.sum():,} of these rows, which would flatter it. "
        f"It is judged on the other {(~seen).sum():,}.",
    )


def evaluate(
    data: Source | Table,
    model: Model,
    *,
    treatment: str | None = None,
    outcome: str | None = None,
    control: str | int | None = None,
    id: str | None = None,
    environment: str | None = None,
    propensity: str | None = None,
    cluster: str | None = None,
    randomised: bool | None = None,
    offers: OfferCosts | None = None,
    budget: Amount | None = None,
    top_k: int | None = None,
    value: float | None = None,
) -> results.Evaluation:
    """The verdict and every figure, with intervals. With a budget or `top_k`, also `policy`."""
    rule = Rule.optional(offers, budget, top_k, value)
    table = Table.of(data, id).in_memory()
    columns = {
        "treatment": treatment,
        "outcome": outcome,
        "control": control,
        "id": id,
        "environment": environment,
        "propensity": propensity,
        "cluster": cluster,
        "randomised": randomised,
    }
    trial = EvaluationSet.of(table, [model], columns)
    assessment, scores = trial.assess(model)
    return {
        "model": model.version,
        **assessment.summary(),
        "lower_is_better": model.manifest.lower_is_better,
        "design": design_figures(trial.design),
        "policy": None if rule is None else trial.policy(model.manifest, scores, rule)[0],
        "by_environment": trial.log.by_environment(assessment),
        "findings": trial.findings,
    }
