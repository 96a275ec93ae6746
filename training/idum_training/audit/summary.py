"""What the audit tells the user of a log's design: as findings, and as fields of the result."""

from collections.abc import Iterator

import numpy as np

from idum.errors import listed, quoted
from idum.metrics.results import DesignFigures, Finding
from idum.metrics.wording import PER, per_thousand
from idum_training.audit.design import Design
from idum_training.data.finding import new_finding

SMALL_ARM = 1_000
FEW_OUTCOMES = 50
NAMED_COLUMNS = 5


def design_figures(design: Design) -> DesignFigures:
    """The `design` field of a result."""
    return {
        "kind": design.kind,
        "cluster": design.log.roles.cluster,
        "predictors": design.predictors,
        "left_out_predictors": design.left_out_predictors,
        "plain_difference": {name: plain for name, (plain, _) in design.differences.items()},
    }


def design_findings(design: Design) -> Iterator[Finding]:
    """Findings on the arms' sizes, the kind of design, overlap, and repeated users."""
    yield from _sizes(design)
    yield _kind(design)
    if names := design.left_out_predictors:
        yield new_finding(
            "left_out_predictor",
            f"Left out, yet predicting who got an offer: {listed(names)}. That is right for what "
            "was recorded after the offer. What helped to choose who got one must be a feature, "
            "or every effect here is biased.",
            names[0],
        )
    log = design.log
    for label, possible in zip(log.arms.names, design.dr_scores.possible.T, strict=True):
        if (apart := 1 - possible.mean()) > 0.01 and not log.joined:
            yield new_finding(
                "overlap",
                f"{apart:.0%} of rows had next to no chance of {quoted(label)}, or of no offer. "
                f"Its figures are from the other {possible.sum():,}.",
            )
    if log.unit is not None:
        units = "users" if log.roles.cluster is None else f"values of {quoted(log.roles.cluster)}"
        yield new_finding(
            "repeated_ids" if log.roles.cluster is None else "clusters",
            f"The {len(log.y):,} rows are of {log.unit.max() + 1:,} {units}. The rows of each "
            "stay together in validation, and count as one in intervals.",
            log.roles.cluster or log.roles.id,
        )


def _sizes(design: Design) -> Iterator[Finding]:
    log = design.log
    sizes = dict(zip(log.arms.labels, log.arms.sizes, strict=True))
    counts = ", ".join(f"{quoted(label)} {size:,}" for label, size in sizes.items())
    yield new_finding("arm_sizes", f"Rows in each arm, control first: {counts}.")
    names = list(map(quoted, sizes))
    group = log.arm
    if log.arms.amounts:  # Sizes of one offer learn from each other.
        names, group = [names[0], "The offer"], np.sign(log.arm)
    for name, size, outcomes in zip(
        names, np.bincount(group), np.bincount(group, log.y != 0), strict=True
    ):
        if size < SMALL_ARM or outcomes < FEW_OUTCOMES:
            yield new_finding(
                "small_arm",
                f"{name} has {size:,} rows, and an outcome in {outcomes:,.0f} of them: "
                "only large differences between users can show.",
            )


def _kind(design: Design) -> Finding:
    roles = design.log.roles
    match design.kind:
        case "targeted":
            figures = "; ".join(
                f"{quoted(name)} {per_thousand(plain)} plain, {per_thousand(adjusted)} adjusted"
                for name, (plain, adjusted) in design.differences.items()
            )
            return new_finding(
                "targeted",
                f"The log looks targeted: {listed(design.predictors, NAMED_COLUMNS)} predict"
                f"{'s' * (len(design.predictors) == 1)} who got an offer, so every effect is "
                f"adjusted. Per {PER:,} users: {figures}. The adjusted figure is right only if the "
                "log has all that the targeting used, and no feature was recorded after the offer. "
                "If the offers were drawn by lot, say so with --randomised.",
            )
        case "logged" if design.log.joined:
            return new_finding(
                "joined",
                "Each log is its own experiment, and its rows are judged by their chances.",
            )
        case "logged" if not design.nuisance.randomised:
            return new_finding("targeted", "Every effect is adjusted by each row's logged chances.")
        case "by_cluster":
            return new_finding(
                "randomised", f"The log looks randomised by {quoted(roles.cluster)}."
            )
        case "by_period":
            return new_finding(
                "randomised",
                f"The log looks randomised within each {quoted(roles.environment)}, in shares that "
                "differ. An arm is compared with control only where both were given.",
            )
    return new_finding(
        "randomised", "The log looks randomised: no feature predicts who got an offer."
    )
