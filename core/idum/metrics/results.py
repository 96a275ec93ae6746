"""The figures of a model on a log, as `train` and `evaluate` return them and a bundle stores them.

Every effect is in outcomes for each user. None stands for a figure that the log cannot estimate.
Fields that are not required are absent from bundles of format 1.
"""

from typing import Literal, NotRequired, TypedDict

from idum.metrics.intervals import Interval

Verdict = Literal["target", "same_offer", "no_effect"]
DesignKind = Literal["randomised", "by_cluster", "by_period", "logged", "targeted"]


class GroupFigures(TypedDict):
    """One arm's predicted and observed effect on a group of rows."""

    treated: int
    control: int
    predicted: float
    observed: Interval | None


class OverlapEffect(TypedDict):
    """One arm's mean predicted and observed effect, weighted to the rows that measure it best."""

    predicted: float
    observed: Interval


class ArmFigures(TypedDict):
    """One arm against control, on the rows that could have got either."""

    average_effect: Interval | None
    mean_predicted: float | None
    overlap_effect: NotRequired[OverlapEffect | None]
    """Where most rows had little chance of the arm, as in a campaign's export."""
    supported_share: float
    area: Interval | None
    """Between the Qini curve and that of a random order."""
    uplift_at_10: Interval | None
    uplift_at_30: Interval | None
    uplift_at_50: Interval | None
    causalml_auuc: Interval | None
    causalml_qini: Interval | None
    sklift_auuc: NotRequired[Interval | None]
    """For a yes/no outcome, like the next."""
    sklift_qini: NotRequired[Interval | None]
    kendall: Interval | None
    curve: list[Interval | None]
    """The gain when the top tenth get the arm, the top two tenths, and so on."""
    calibration: list[GroupFigures]
    """By tenths of predicted uplift, highest first."""


class GainPoint(TypedDict):
    """What offers bring when the share `depth` of users get one."""

    depth: float
    policy: Interval | None
    same_offer: float


class Summary(TypedDict):
    """The verdict, and the figures behind it."""

    verdict: Verdict
    rows: int
    randomised: bool
    out_of_fold: bool
    best_single_arm: str | None
    lowers_outcome: NotRequired[list[str]]
    """The arms that are shown to do harm on average."""
    advantage: Interval | None
    gain: list[GainPoint]
    arms: dict[str, ArmFigures]


class EnvironmentFigures(GroupFigures):
    area: Interval | None


class Stability(TypedDict):
    """How well one arm's predictions hold from one environment to the next."""

    average_error: float | None
    stability_error: float | None
    environments: dict[str, EnvironmentFigures]


class DesignFigures(TypedDict):
    """How the log's offers were given out."""

    kind: DesignKind
    cluster: str | None
    predictors: list[str]
    left_out_predictors: list[str]
    plain_difference: dict[str, Interval | None]


class Finding(TypedDict):
    """One thing that the user should know about their log."""

    kind: str
    message: str
    column: str | None


class AuditedSummary(Summary):
    """With what the audit made of the log."""

    lower_is_better: NotRequired[bool]
    design: NotRequired[DesignFigures]
    by_environment: dict[str, Stability] | None
    findings: list[Finding]


class Validation(AuditedSummary):
    """A model's figures on the held-out rows of its own log."""

    held_out: Literal["users", "environments"]
    importance: dict[str, float]
    """How far uplift moves when a feature is shuffled, largest first."""
    outcome_spread: float
    unstable: dict[str, str]
    """The features that the screen dropped, and why."""
    blend: dict[str, float] | None
    """The weight of each of the default model's sources."""


class PolicyFigures(TypedDict):
    """What a rule would have done on a log's users. These are totals."""

    offers: int
    spend: float
    planned_spend: NotRequired[float]
    """As the offers were priced, where `spend` is estimated from the log's real costs."""
    incremental: Interval | None
    profit: NotRequired[Interval | None]


class AgainstRule(TypedDict):
    """A model beside the team's own rule, on the same users. These are totals."""

    column: str
    rule: PolicyFigures
    model: PolicyFigures
    difference: Interval | None
    """The model's extra outcomes less the rule's, with a paired interval."""
    profit_difference: NotRequired[Interval | None]
    unmeasured: int
    """Users who had no chance in this log of the rule's offer. They count as getting none."""


class Evaluation(AuditedSummary):
    """A stored model's figures on another log."""

    model: str
    policy: PolicyFigures | None
    against: AgainstRule | None


class Difference(TypedDict):
    """A model's figures less the best model's, with paired intervals."""

    advantage: Interval | None
    arms: dict[str, dict[str, Interval | None]]
    incremental: NotRequired[Interval | None]


class ComparedModel(Summary):
    by_environment: dict[str, Stability] | None
    against_best: Difference | None
    policy: NotRequired[PolicyFigures]


class Comparison(TypedDict):
    """Several models' figures on the same rows, the best first."""

    best: str
    models: dict[str, ComparedModel]
    findings: list[Finding]
