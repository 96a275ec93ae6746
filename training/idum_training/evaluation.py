"""Judge a stored model on a log that it did not learn from."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from idum.allocation import Rule, allocate
from idum.allocation.rule import Amount, Prices
from idum.bundle import Manifest
from idum.errors import IdumError, listed
from idum.features import describe
from idum.metrics.assessment import Assessment
from idum.metrics.evidence import Evidence
from idum.metrics.intervals import Mean
from idum.model import Model
from idum.scorer import Scores
from idum.tables import Source, Table, find_column
from idum_training import folds
from idum_training.audit.design import design_findings
from idum_training.log import Log, Roles, read_log
from idum_training.nuisance import fit_nuisance


@dataclass(frozen=True)
class Trial:
    """A log, and what it says of each arm. It judges any model that knows those arms."""

    log: Log
    evidence: Evidence
    findings: list[dict[str, Any]]

    @classmethod
    def of(cls, table: Table, manifests: Sequence[Manifest], columns: Mapping[str, Any]) -> "Trial":
        """Columns have the names that they had in training, unless `columns` gives others."""
        trained = manifests[0].settings["columns"]
        roles = {role: trained[role] for role in ("treatment", "outcome", "control")}
        for role in ("id", "environment", "propensity"):
            roles[role] = trained[role] and find_column(trained[role], table.columns)
        named = {role: name for role, name in columns.items() if name is not None}
        features = {
            feature.name: feature for manifest in manifests for feature in manifest.features
        }
        unstable = [
            find_column(name, table.columns) for m in manifests for name in m.validation["unstable"]
        ]
        if confounders := [name for name in unstable if name and name not in features]:
            frame = table.read()
            features |= {
                name: describe(frame[name], name in trained["categorical"]) for name in confounders
            }
        log = read_log(table, Roles(**roles | named), list(features.values()))
        nuisance = fit_nuisance(log, folds.by_user(log, seed=0), seed=0)
        findings = [asdict(finding) for finding in (*log.findings, *design_findings(log, nuisance))]
        return cls(log, nuisance.evidence(log.user), findings)

    def assess(self, model: Model, table: Table) -> tuple[Assessment, Scores]:
        """The scores' arms are in the log's order."""
        manifest, log = model.manifest, self.log
        arms = [find_column(name, manifest.arms) for name in log.arms.names]
        if None in arms:
            raise IdumError(
                f"The log has the arms {listed(log.arms.names)}, "
                f"and the model knows {listed(manifest.arms)}."
            )
        x = model.scorer.encoder.frame(table.read())
        if replace(log, x=x).checksum() == manifest.data_sha256:
            raise IdumError(
                f"Model {manifest.version} learnt from this log, so it would flatter the model. "
                "Use a later or held-out log."
            )
        scores, order = model.scorer(x), [manifest.arms.index(arm or "") for arm in arms]
        scores = replace(
            scores, uplift=scores.uplift[:, order], supported=scores.supported[:, order]
        )
        return Assessment(self.evidence, log.arms.names, scores.uplift, scores.supported), scores

    def policy(self, manifest: Manifest, scores: Scores, rule: Rule) -> tuple[dict[str, Any], Mean]:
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
        figures = {
            "offers": int(np.count_nonzero(codes)),
            "spend": float(allocation.spend),
            "incremental": gain.interval(),
        }
        if rule.value is not None:
            figures["profit"] = self.evidence.mean(
                rule.value * gain.values - float(allocation.spend)
            ).interval()
        return figures, gain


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
    offers: Prices | None = None,
    budget: Amount | None = None,
    top_k: int | None = None,
    value: float | None = None,
) -> dict[str, Any]:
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
    }
    trial = Trial.of(table, [model.manifest], columns)
    assessment, scores = trial.assess(model, table)
    return {
        "model": model.version,
        **assessment.summary(),
        "policy": rule and trial.policy(model.manifest, scores, rule)[0],
        "by_environment": trial.log.by_environment(assessment),
        "findings": trial.findings,
    }
