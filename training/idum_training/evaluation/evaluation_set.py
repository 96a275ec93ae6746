"""A later log, audited and ready to judge stored models. It needs no torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from idum.allocation import Offer, Rule, allocate
from idum.allocation.conditions import TableFields
from idum.allocation.screening import FieldsSeen, check_fields
from idum.arrays import Floats, Integers
from idum.bundle.arms import find_arm, scored_arms
from idum.bundle.manifest import Manifest
from idum.errors import IdumError, listed, quoted
from idum.features.schema import Feature, describe
from idum.metrics import results
from idum.metrics.assessment import Assessment
from idum.metrics.doubly_robust import DoublyRobustScores
from idum.metrics.intervals import Mean
from idum.metrics.results import Finding
from idum.model import Model
from idum.scoring.scorer import Scores
from idum.tables import Table, find_column
from idum.tables.export_columns import DISCOUNT
from idum_training.audit.design import Design, read_design
from idum_training.audit.summary import design_findings
from idum_training.data import folds
from idum_training.data.log import Log, read_log
from idum_training.data.roles import EvaluationRoles, Roles
from idum_training.evaluation.learnt_rows import learnt_from, leaving_out
from idum_training.evaluation.offer_evidence import OfferEvidence
from idum_training.evaluation.real_spend import real_spend


@dataclass(frozen=True)
class Handout:
    """The offers that a log's users would have been given, and what the log says of each."""

    offer: Integers
    """[rows]: 0 for none, and 1 for the first column of `effects`."""
    effects: Floats
    """[rows, offers]: doubly robust scores."""
    spend: float
    """As the offers were priced."""
    paid: Floats | None = None
    """[rows]: what each row's offer would really have cost, where the log records costs."""

    @property
    def outlay(self) -> Floats | float:
        """The total spend, as each row estimates it."""
        return self.spend if self.paid is None else len(self.paid) * self.paid


@dataclass(frozen=True)
class EvaluationSet:
    """An audited log, less the rows that the models learnt from.

    It judges any stored model that knows its arms.
    """

    design: Design
    table: Table
    findings: list[Finding]

    @classmethod
    def of(
        cls,
        table: Table,
        models: Sequence[Model],
        given: EvaluationRoles,
        against: str | None = None,
    ) -> EvaluationSet:
        """Columns have the names that they had in training, unless `given` gives others.

        The column `against` holds a rule that may have chosen who got an offer, so it is adjusted
        for as a feature is.
        """
        manifests = [model.manifest for model in models]
        if len({manifest.lower_is_better for manifest in manifests}) > 1:
            raise IdumError("One of these models is to lower its outcome, and another to raise it.")
        roles = _roles(table, manifests[0], given)
        features = _features(table, manifests)
        if against and not find_column(against, [feature.name for feature in features]):
            if find_column(against, roles.named):
                raise IdumError(
                    f"Column {quoted(against)} has another role. --against needs a column of its "
                    "own, with the offer that your rule would give each user."
                )
            features.append(describe(table.read()[against], categorical=True))
        log = read_log(table, roles, features)
        findings = list(log.findings)
        seen = np.any([learnt_from(model, table, log) for model in models], 0)
        if seen.any():
            findings.append(leaving_out(seen))
            table = Table(table.read().filter(~seen))
            log = read_log(table, roles, features)
        log = log.shuffled()
        design = read_design(log, folds.by_user(log, seed=0), seed=0)
        return cls(design, table, [*findings, *design_findings(design)])

    @property
    def log(self) -> Log:
        return self.design.log

    @property
    def dr_scores(self) -> DoublyRobustScores:
        return self.design.dr_scores

    def assess(self, model: Model) -> tuple[Assessment, Scores]:
        """The model's figures on this log, and its graph's scores in the log's order of rows."""
        manifest = model.manifest
        log = self.log
        if not all(find_arm(manifest, name) for name in log.arms.names):
            raise IdumError(
                f"The log has the arms {listed(log.arms.names)}, "
                f"and the model knows {listed(scored_arms(manifest))}."
            )
        scores = model.scorer(model.scorer.encoder.frame(self.table.read())[log.source_row])
        tried = self.as_tried(manifest, scores)
        assessment = Assessment(self.dr_scores, log.arms.names, tried.uplift, tried.supported)
        self.design.refuse_opposite_signs(would_spend=assessment.verdict != "no_effect")
        return assessment, scores

    def policy(
        self, manifest: Manifest, scores: Scores, rule: Rule
    ) -> tuple[results.PolicyFigures, Mean]:
        """What the rule would have spent and gained on these users.

        The second result holds each user's part of the gain, for paired comparisons.
        """
        return self.figures(self.allocated(manifest, scores, rule), rule.value)

    def as_tried(self, manifest: Manifest, scores: Scores) -> Scores:
        """From the graph's scores, those of this log's arms."""
        tried = scores.for_arms(manifest, self.log.arms.names)
        return replace(tried, supported=tried.supported & self.dr_scores.possible)

    def allocated(self, manifest: Manifest, scores: Scores, rule: Rule) -> Handout:
        """What the rule gives each user. With no offers, it has this log's arms, free."""
        tried = self.log.arms.names
        offers = rule.offers or dict.fromkeys(tried, Offer(cost=Decimal(0)))
        rule = rule.model_copy(update={"offers": offers, "force": True})  # Nothing is spent.
        names = list(rule.offers_for(manifest))
        evidence = OfferEvidence.of(manifest, names, tried, self.dr_scores)
        scores = evidence.restricted(manifest, scores)
        fields = TableFields(self.table.read())
        check_fields(rule, [FieldsSeen.of(rule, fields)])
        standing = rule.standing(fields)[self.log.source_row]
        ids = list(map(str, range(len(scores.ood))))
        allocation = allocate(manifest, scores, ids, rule, standing)
        offer = allocation.assignments["offer"].replace_strict(
            names, range(1, 1 + len(names)), default=0, return_dtype=pl.Int64
        )
        priced = allocation.assignments["cost"].to_numpy()
        paid = real_spend(
            self.design, manifest, rule.offers_for(manifest), offer.to_numpy(), priced
        )
        return Handout(offer.to_numpy(), evidence.effects, float(allocation.spend), paid)

    def figures(self, given: Handout, value: float | None) -> tuple[results.PolicyFigures, Mean]:
        """`policy`, for users who are given these offers."""
        users = len(given.offer)
        effects = given.effects[np.arange(users), given.offer - 1]
        gain = self.dr_scores.mean(users * (given.offer > 0) * effects)
        figures: results.PolicyFigures = {
            "offers": int(np.count_nonzero(given.offer)),
            "spend": float(np.mean(given.outlay)),
            "incremental": gain.interval(),
        }
        if given.paid is not None:
            figures["planned_spend"] = given.spend
        if value is not None:
            figures["profit"] = self.dr_scores.mean(value * gain.values - given.outlay).interval()
        return figures, gain


def stated_terms(terms: Rule | Mapping[str, Any] | None, **parts: Any) -> dict[str, Any]:
    """The fields of `terms` that are set, with any `parts` in their place."""
    return {
        name: part
        for fields in (dict(terms or {}), parts)
        for name, part in fields.items()
        if part is not None
    }


def _roles(table: Table, manifest: Manifest, given: EvaluationRoles) -> Roles:
    """The roles in training, with those that are `given` laid over them."""
    trained: Mapping[str, Any] = manifest.settings["columns"]
    roles = {role: trained[role] for role in ("treatment", "outcome", "control")}
    for role in ("id", "environment", "propensity", "cluster"):
        roles[role] = trained.get(role) and find_column(trained[role], table.columns)
    roles["cost"] = find_column(trained.get("cost") or DISCOUNT, table.columns) or find_column(
        DISCOUNT, table.columns
    )
    named: dict[str, Any] = {role: name for role, name in given.items() if name is not None}
    roles |= named
    return Roles(
        **roles,
        lower_is_better=manifest.lower_is_better,
        amounts=trained.get("amounts"),
        categorical=() if manifest.amounts else [roles["treatment"]],
    )


def _features(table: Table, manifests: Sequence[Manifest]) -> list[Feature]:
    """The models' features, and those that the screen dropped, which may still confound."""
    features = {feature.name: feature for manifest in manifests for feature in manifest.features}
    dropped = {
        column: name in manifest.settings["columns"]["categorical"]
        for manifest in manifests
        for name in manifest.validation["unstable"]
        if (column := find_column(name, table.columns)) and name not in features
    }
    frame = table.read()
    return [*features.values(), *(describe(frame[name], dropped[name]) for name in dropped)]
