"""Print the verdict and figures of a training run, an evaluation or a comparison."""

from collections.abc import Sequence
from typing import Any

from idum.metrics.wording import FIGURE_NAMES, per_thousand, verdict, worded
from idum_cli.output import print_table, say

BRIEF = ("average_effect", "uplift_at_30", "area")


def print_findings(figures: dict[str, Any]) -> None:
    for finding in figures["findings"]:
        say(f"- {finding['message']}")
    say()


def print_assessment(
    figures: dict[str, Any], outcome: str, shown: Sequence[str] = tuple(FIGURE_NAMES)
) -> None:
    for line in (*verdict(figures, outcome), ""):
        say(line)
    arms = figures["arms"].values()
    rows = [
        [FIGURE_NAMES[key], *(worded(key, arm[key]) for arm in arms)]
        for key in shown
        if key in next(iter(arms))
    ]
    print_table(["Per 1,000 offers (95% interval)", *figures["arms"]], rows)


def print_environments(by_arm: dict[str, Any]) -> None:
    for name, arm in by_arm.items():
        say()
        rows = [
            [label, *(per_thousand(row[key]) for key in ("predicted", "observed", "area"))]
            for label, row in arm["environments"].items()
        ]
        print_table([f"{name}, by environment", "Predicted", "Observed", "Qini area"], rows)
        say(
            f"Average error {per_thousand(arm['average_error'])}; "
            f"stability error {per_thousand(arm['stability_error'])}."
        )


def policy_line(policy: dict[str, Any]) -> str:
    gains = [
        "{} of {estimate:z,.1f} ({low:z,.1f} to {high:z,.1f})".format(name, **policy[key])
        for key, name in (("incremental", "an extra outcome"), ("profit", "a profit"))
        if key in policy
    ]
    return f"{policy['offers']:,} offers for {policy['spend']:,.2f} give {', and '.join(gains)}."


def print_comparison(result: dict[str, Any]) -> None:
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
