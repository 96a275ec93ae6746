"""Figures and verdicts in a marketer's words. Pages and the command line share them."""

from collections.abc import Callable

from idum.errors import listed, quoted
from idum.metrics.intervals import Interval
from idum.metrics.results import AuditedSummary

PER = 1_000
NOT_ESTIMABLE = "not estimable"
FIGURE_NAMES = {
    "average_effect": "Average effect",
    "uplift_at_10": "Effect on the top 10%",
    "uplift_at_30": "Effect on the top 30%",
    "uplift_at_50": "Effect on the top 50%",
    "area": "Qini area above random",
    "causalml_auuc": "AUUC (causalml)",
    "causalml_qini": "Qini (causalml)",
    "sklift_auuc": "AUUC (scikit-uplift)",
    "sklift_qini": "Qini (scikit-uplift)",
    "kendall": "Kendall (20 bins)",
}
RATIOS = frozenset(list(FIGURE_NAMES)[5:])


def format_interval(interval: Interval, number: int | Callable[[float], str] = 0) -> str:
    """`12 (3 to 21)`. `number` is the decimals to show, or what writes each of the three."""
    write = number if callable(number) else f"{{:z,.{number}f}}".format
    return f"{write(interval['estimate'])} ({write(interval['low'])} to {write(interval['high'])})"


def per_thousand(figure: Interval | float | None) -> str:
    """Outcomes for each user, as extra outcomes per 1,000."""
    if figure is None:
        return NOT_ESTIMABLE
    if isinstance(figure, dict):
        return format_interval(figure, per_thousand)
    return f"{PER * figure:z,.{0 if abs(figure) >= 1 else 1}f}"


def worded(name: str, figure: Interval | None) -> str:
    """One of `FIGURE_NAMES`, in its own unit."""
    return format_interval(figure, 3) if figure and name in RATIOS else per_thousand(figure)


def verdict(summary: AuditedSummary, outcome: str) -> tuple[str, str]:
    """A headline, and the figures behind it."""
    headline, detail = _verdict(summary, outcome)
    harmful = summary.get("lowers_outcome")
    if not harmful:
        return headline, detail
    fall = summary.get("lower_is_better")
    arms = listed(harmful)
    harm = f"On average {arms} {'raise' if fall else 'lower'}{'s' * (len(harmful) == 1)} "
    harm += f"{quoted(outcome)}."
    if not fall:
        harm += " If less of it is the aim, as with churn, train again with --lower-is-better."
    if len(harmful) < len(summary["arms"]) and summary["best_single_arm"]:
        return headline, f"{detail} {harm}"
    lead = f"The offer {'raises' if fall else 'lowers'} {quoted(outcome)} on average."
    return lead, f"{harm} Otherwise: {headline} {detail}"


def _verdict(summary: AuditedSummary, outcome: str) -> tuple[str, str]:
    arm = summary["best_single_arm"]
    fall = summary.get("lower_is_better")
    unit = f"{'fewer' if fall else 'extra'} {quoted(outcome)} per {PER:,} users"
    if summary["verdict"] == "target":
        top = next(row for row in summary["gain"] if row["depth"] == 0.3)
        other = f"{quoted(arm)} to a random 30% brings {per_thousand(top['same_offer'])}"
        return (
            "Targeting pays: the model finds users who respond more than others.",
            f"Offers to the best 30% of users bring {per_thousand(top['policy'])} {unit}. "
            + (f"Giving {other}." if arm else "Offers at random bring nothing."),
        )
    lead = f"The model's lead over offers at random is {per_thousand(summary['advantage'])}."
    if summary["verdict"] == "same_offer" and arm is not None:
        figures = summary["arms"][arm]
        overlap = figures.get("overlap_effect")
        effect = per_thousand(overlap["observed"] if overlap else figures["average_effect"])
        who = "like those who got it" if overlap else "who get it"
        return (
            "Nothing beats giving everyone the same offer.",
            f"{quoted(arm)} brings {effect} {unit} {who}. {lead} That may be chance.",
        )
    return (
        "No gain from any offer was found.",
        f"No offer can be shown to {'lower' if fall else 'raise'} {quoted(outcome)}, for "
        "everyone or for the users whom the model prefers. Do not spend on this model's word.",
    )
