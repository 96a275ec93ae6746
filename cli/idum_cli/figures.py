"""Print the verdict and figures of a training run, an evaluation or a comparison."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from idum.metrics.results import AgainstRule, AuditedSummary, Comparison, PolicyFigures, Stability
from idum.metrics.wording import FIGURE_NAMES, format_interval, per_thousand, verdict, worded
from idum_cli.output import print_table, say

if TYPE_CHECKING:
    from idum_training.retraining.weekly import Retrained

BRIEF = ("average_effect", "uplift_at_30", "area")


def print_findings(figures: AuditedSummary | Comparison | Retrained) -> None:
    for finding in figures["findings"]:
        say(f"- {finding['message']}")
    say()


def print_assessment(
    figures: AuditedSummary, outcome: str, shown: Sequence[str] = tuple(FIGURE_NAMES)
) -> None:
    for line in (*verdict(figures, outcome), ""):
        say(line)
    arms: list[Any] = list(figures["arms"].values())
    rows = [
        [FIGURE_NAMES[key], *(worded(key, arm[key]) for arm in arms)]
        for key in shown
        if key in next(iter(arms))
    ]
    print_table(["Per 1,000 offers (95% interval)", *figures["arms"]], rows)


def print_environments(by_arm: dict[str, Stability]) -> None:
    for name, arm in by_arm.items():
        say()
        rows = [
            [label, *map(per_thousand, (row["predicted"], row["observed"], row["area"]))]
            for label, row in arm["environments"].items()
        ]
        print_table([f"{name}, by environment", "Predicted", "Observed", "Qini area"], rows)
        say(
            f"Average error {per_thousand(arm['average_error'])}; "
            f"stability error {per_thousand(arm['stability_error'])}."
        )


def policy_line(policy: PolicyFigures) -> str:
    totals = {"an extra outcome": policy["incremental"], "a profit": policy.get("profit")}
    gains = [f"{name} of {format_interval(total, 1)}" for name, total in totals.items() if total]
    cost = f" for {policy['spend']:,.2f}" if policy["spend"] else ""
    if "planned_spend" in policy:
        cost += f" (by the log's real costs; {policy['planned_spend']:,.2f} was planned)"
    return f"{policy['offers']:,} offers{cost} give {', and '.join(gains)}."


def print_against(against: AgainstRule) -> None:
    say()
    say(f"Your rule ({against['column']}): {policy_line(against['rule'])}")
    say(f"The model: {policy_line(against['model'])}")
    what = "profit" if "profit_difference" in against else "outcome"
    if lead := against.get("profit_difference", against["difference"]):
        found = "This log cannot tell them apart"
        if lead["low"] > 0 or lead["high"] < 0:
            found = f"The model is {'better' if lead['low'] > 0 else 'worse'} than your rule"
        say(f"{found}: its {what} less the rule's is {format_interval(lead, 1)}.")
    if against["unmeasured"]:
        say(
            f"{against['unmeasured']:,} of the rule's offers are left out, since this log gave "
            "those users no chance of them."
        )


def print_comparison(result: Comparison) -> None:
    rows = [
        [
            name,
            per_thousand(model["advantage"]),
            per_thousand(model["against_best"]["advantage"]) if model["against_best"] else "",
            model["verdict"],
        ]
        for name, model in result["models"].items()
    ]
    print_table(
        ["Model", "Lead over random, per 1,000", "Against the best (paired)", "Verdict"], rows
    )
    for name, model in result["models"].items():
        if "policy" in model:
            say(f"{name}: {policy_line(model['policy'])}")
    say("Where a paired interval holds 0, the log cannot tell that model from the best.")
