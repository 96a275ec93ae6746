"""Work out how a log's offers were given out, and refuse a log that cannot show their effect."""

import shlex
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from idum.arrays import Floats, Integers
from idum.errors import IdumError, listed, quoted
from idum.metrics.doubly_robust import DoublyRobustScores
from idum.metrics.intervals import Interval
from idum.metrics.results import DesignKind
from idum.metrics.wording import PER, per_thousand
from idum_training.audit.balance import imbalanced
from idum_training.audit.clusters import refuse_clusters
from idum_training.audit.rules import refuse_hidden_rules, refuse_id_ranges, refuse_no_overlap
from idum_training.data.log import Log
from idum_training.nuisance.estimates import Nuisance, fit_nuisance
from idum_training.nuisance.propensity import Propensity, arm_shares, estimate_propensity

EXPECTED_OUTCOMES = 30


@dataclass(frozen=True)
class Design:
    """How a log's offers were given out, and the nuisance models that adjust for it."""

    log: Log
    nuisance: Nuisance
    predictors: list[str]
    """The features that predict the arm, the strongest first."""
    left_out_predictors: list[str]
    """The other columns that do."""

    @property
    def kind(self) -> DesignKind:
        if self.log.logged is not None:
            return "logged"
        if self.predictors:
            return "targeted"
        if self.log.roles.cluster is not None:
            return "by_cluster"
        return "randomised" if self.nuisance.randomised else "by_period"

    @cached_property
    def dr_scores(self) -> DoublyRobustScores:
        """Doubly robust scores, negated where lower is better, so that a gain is positive."""
        log = self.log
        dr_scores = replace(
            self.nuisance.dr_scores(log.unit), relevance=log.relevance, inclusion=log.inclusion
        )
        return dr_scores.negated() if self.log.roles.lower_is_better else dr_scores

    @cached_property
    def differences(self) -> dict[str, tuple[Interval | None, Interval | None]]:
        """For each arm, the plain difference from control in each period, and the adjusted one."""
        log = self.log
        adjusted = self.dr_scores
        chances = Propensity(arm_shares(log))
        means = np.bincount(log.arm, adjusted.y) / log.arms.sizes
        plain = replace(
            adjusted,
            chance=chances.by_arm[np.arange(len(log.y)), log.arm],
            expected=np.tile(means, (len(log.y), 1)),
            comparable=chances.possible(log.arm),
        )
        return {
            name: (plain.average_effect(arm).interval(), adjusted.average_effect(arm).interval())
            for arm, name in enumerate(log.arms.names)
        }

    def refuse_opposite_signs(self, would_spend: bool = False) -> None:
        """Raise if adjusting for the features reverses the sign of an arm's effect.

        A feature that the offer changed (a mediator) looks just like one that chose who got it (a
        confounder), and only the user can say which it is. An adjusted effect that may be zero
        needs no answer, unless the model `would_spend` on it.
        """
        if self.kind != "targeted" or self.log.roles.randomised is not None:
            return
        for name, (plain, adjusted) in self.differences.items():
            if not (plain and adjusted and plain["estimate"] * adjusted["estimate"] < 0):
                continue
            if _excludes_zero(plain) and (would_spend or _excludes_zero(adjusted)):
                raise IdumError(
                    f"The plain difference between {quoted(name)} and control is "
                    f"{per_thousand(plain)} per {PER:,} users. Adjusted for the features it is "
                    f"{per_thousand(adjusted)}, since {listed(self.predictors)} predict"
                    f"{'s' * (len(self.predictors) == 1)} who got an offer. Say which is right. "
                    "If the offers were drawn by lot, that was recorded after the offer: use "
                    "--randomised. If it was known beforehand and helped to choose who got one, "
                    "use --targeted."
                )


def read_design(log: Log, fold: Integers, seed: int) -> Design:
    """Find the propensities, run the checks that need them, and fit the nuisance models.

    `fold` [rows] must keep each user's or cluster's rows together.
    """
    known = _known_chances(log)
    if log.joined and known is not None:
        return Design(log, fit_nuisance(log, Propensity(known), fold, seed), [], [])
    _refuse_silent_arms(log)
    refuse_clusters(log, arm_shares(log) if known is None else known)
    if known is None:
        propensity = estimate_propensity(log, *log.confounders, fold, seed)
    else:
        propensity = Propensity(known)
    refuse_no_overlap(log, propensity)

    predictors = imbalanced(log, log.columns, arm_shares(log) if known is None else known)
    if known is not None:
        _refuse_imbalance(log, [name for name in predictors if name not in log.roles.keep])
        predictors = []
    elif propensity.estimated and not predictors:
        named = [log.features[j].name for j in propensity.drivers if j < len(log.features)]
        predictors = named[:3] or [log.roles.environment or log.features[0].name]

    left_out = {column.name: column for column in log.side_columns if column.use != "feature"}
    left_out_predictors = imbalanced(log, list(left_out.values()), propensity.by_arm)
    if known is None and log.logged is None:
        ignored = [
            left_out[name] for name in left_out_predictors if left_out[name].use == "ignored"
        ]
        if log.roles.cluster is None:
            refuse_id_ranges(log, [each for each in left_out.values() if each.use == "id_like"])
        refuse_hidden_rules(log, ignored, propensity, fold, seed)
    design = Design(log, fit_nuisance(log, propensity, fold, seed), predictors, left_out_predictors)
    design.refuse_opposite_signs()
    return design


def _refuse_silent_arms(log: Log) -> None:
    """Raise if an arm has no outcome at all, where the others' rate would give it many."""
    outcomes = np.bincount(log.arm, log.y != 0)
    for label, rows, found in zip(log.arms.labels, log.arms.sizes, outcomes, strict=True):
        expected = rows * outcomes.sum() / (len(log.y) - rows)
        if not found and min(expected, outcomes.sum()) >= EXPECTED_OUTCOMES:
            raise IdumError(
                f"{quoted(log.roles.outcome)} is 0 in all {rows:,} rows of {quoted(label)}, where "
                f"the others' rate would give {expected:,.0f} outcomes. Those users' outcomes seem "
                "not to have been recorded, as with a coupon's redemptions. Use an outcome that is "
                "measured in the same way for everyone, such as any purchase."
            )


def _known_chances(log: Log) -> Floats | None:
    """[rows, 1 + arms]: each arm's chance, if it is logged or the log is declared randomised."""
    if log.logged is None:
        return arm_shares(log) if log.roles.randomised else None
    if log.logged.every_arm is not None:
        return log.logged.every_arm
    plain = arm_shares(log)
    agrees = np.allclose(log.logged.received, plain[np.arange(len(plain)), log.arm], rtol=0.2)
    return plain if agrees else None


def _refuse_imbalance(log: Log, names: list[str]) -> None:
    """Raise if these features predict the arm, which known chances should rule out."""
    if not names:
        return
    claim = "a lottery" if log.logged is None else "the logged chances"
    other = "use --targeted" if log.logged is None else "correct those chances"
    raise IdumError(
        f"{listed(names)} predict{'s' * (len(names) == 1)} who got an offer, beyond what {claim} "
        "would allow. If it was recorded after the offer, it would hide the effect: use --ignore "
        f"{shlex.quote(','.join(names))}. If it was known beforehand, the offers were not given "
        f"out that way: {other}."
    )


def _excludes_zero(interval: Interval) -> bool:
    return interval["low"] > 0 or interval["high"] < 0
