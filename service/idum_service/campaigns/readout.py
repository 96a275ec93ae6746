"""What a campaign earned: everyone under its policy, against its hold-out."""

import math
from typing import Any

import numpy as np

from idum.arrays import Flags, Floats
from idum.metrics.doubly_robust import DoublyRobustScores
from idum.metrics.intervals import Interval
from idum.pages import render
from idum_service.campaigns.campaign import Campaign, Spend
from idum_service.campaigns.completeness import Refusal, Reports
from idum_service.campaigns.ledger import Ledger

FEWEST_BUYERS = {True: 10, False: 25}
"""In the hold-out, for a yes/no outcome and for an amount. With fewer, an interval misleads."""
MISMATCH_SCORE = 3.9
_OPPOSITE = {"estimate": "estimate", "low": "high", "high": "low"}
VERDICTS = {
    "outcomes": {
        "gain": "The campaign brought extra outcomes.",
        "harm": "The campaign lowered outcomes.",
        "no_effect": "No effect of the campaign can be shown.",
    },
    "prevented": {
        "gain": "The campaign lowered the outcome, as it was meant to.",
        "harm": "The campaign raised the outcome that it was meant to lower.",
        "no_effect": "No effect of the campaign can be shown.",
    },
    "profit": {
        "gain": "The campaign made a profit.",
        "harm": "The campaign lost money.",
        "no_effect": "Neither a profit nor a loss can be shown.",
    },
}
REFUSALS = {
    "no_holdout": "The campaign has nobody in its hold-out, or nobody outside it, to compare.",
    "no_outcomes": "No outcomes have been recorded yet.",
    "sample_ratio": (
        "The hold-out is far from its planned share, so the groups may not be comparable."
    ),
    "too_few_buyers": "The hold-out has too few buyers for an honest interval.",
}


def readout(ledger: Ledger, name: str) -> dict[str, Any]:
    now = ledger.clock()
    with ledger.database.reading() as connection:
        campaign = ledger.read(connection, name)
        reports = Reports.read(connection, campaign, now)
    groups, users = reports.groups, reports.groups["users"].to_numpy()
    held = groups["held"].to_numpy().repeat(users)
    outcomes = groups["outcome"].fill_null(0).to_numpy().repeat(users)
    result = compare(held, outcomes, campaign.terms.holdout)
    no_outcomes = Refusal("no_outcomes", REFUSALS["no_outcomes"])
    if refusal := reports.refusal() if reports.has_outcomes else no_outcomes:
        result |= {"refusal": refusal.code, "incremental": None}
    elif result["refusal"]:
        refusal = Refusal(result["refusal"], REFUSALS[result["refusal"]])
    open_windows = int(groups.filter("open")["users"].sum())
    return _with_money(result, refusal, campaign, campaign.spend(now), open_windows)


def compare(held: Flags, y: Floats, holdout: float) -> dict[str, Any]:
    """`incremental` is the total of extra outcomes among those who are not held out."""
    users, groups = len(y), {"policy": y[~held], "holdout": y[held]}
    score = (held.sum() - holdout * users) / math.sqrt(users * holdout * (1 - holdout) or 1)
    result: dict[str, Any] = {
        "groups": {
            group: {
                "users": len(ys),
                "buyers": int(np.count_nonzero(ys)),
                "mean": float(ys.mean()) if len(ys) else None,
            }
            for group, ys in groups.items()
        },
        "sample_ratio": {
            "expected": holdout,
            "observed": float(held.sum() / max(users, 1)),
            "ok": bool(abs(score) < MISMATCH_SCORE),
        },
    }
    if held.all() or not held.any():
        return result | {"refusal": "no_holdout", "incremental": None}
    if not result["sample_ratio"]["ok"]:
        return result | {"refusal": "sample_ratio", "incremental": None}
    means, share = [y[held].mean(), y[~held].mean()], held.mean()
    evidence = DoublyRobustScores(
        (~held).astype(np.int64),
        y,
        np.where(held, share, 1 - share),
        np.tile(means, (users, 1)),
        True,
    )
    interval: Any = evidence.average_effect(0).interval()
    incremental = {end: figure * len(groups["policy"]) for end, figure in interval.items()}
    if np.count_nonzero(y[held]) < FEWEST_BUYERS[bool(np.isin(y, (0, 1)).all())]:
        return result | {
            "refusal": "too_few_buyers",
            "incremental": incremental | {"low": None, "high": None},
        }
    return result | {"refusal": None, "incremental": incremental}


def _with_money(
    result: dict[str, Any],
    refusal: Refusal | None,
    campaign: Campaign,
    money: Spend,
    open_windows: int,
) -> dict[str, Any]:
    """Gains are set against what was paid, since a reservation is a cost only with its outcome."""
    facts, extra, paid = campaign.state.facts, result["incremental"], float(money["paid"])
    lower_is_better = facts is not None and facts.lower_is_better
    if extra and lower_is_better:
        extra = {end: extra[other] and -extra[other] for end, other in _OPPOSITE.items()}
    verdict = outcome_verdict = profit = each = None
    if refusal:
        detail = f"No verdict. {refusal.cause}"
    else:
        verdict = outcome_verdict = _verdict(extra)
        detail = VERDICTS["prevented" if lower_is_better else "outcomes"][verdict]
        if campaign.terms.value is not None:
            profit = {end: campaign.terms.value * figure - paid for end, figure in extra.items()}
            verdict = _verdict(profit)
            detail = VERDICTS["profit"][verdict]
        # Where the gain may be nothing, its cost has no upper end.
        gains = {end: extra[other] for end, other in _OPPOSITE.items()}
        each = {end: paid / gain if gain > 0 else None for end, gain in gains.items()}
    return {
        "campaign": campaign.name,
        "verdict": verdict,
        "outcome_verdict": outcome_verdict,
        "detail": detail,
        "provisional": open_windows > 0,
        "open_windows": open_windows,
        "lower_is_better": lower_is_better,
        "spend": money["paid"],
        **money,
        **result,
        "incremental": extra and extra | {"provisional": open_windows > 0},
        "profit": profit,
        "cost_per_outcome": each,
    }


def _verdict(gain: dict[str, float]) -> str:
    return "gain" if gain["low"] > 0 else "harm" if gain["high"] < 0 else "no_effect"


def page(result: dict[str, Any]) -> str:
    return render("idum_service", "readout.html", readout=result, figures=figures(result))


def figures(result: dict[str, Any]) -> dict[str, str]:
    """The readout's main lines, in words."""
    lines = {key.title(): f"{result[key]:,.2f}" for key in ("paid", "reserved", "overspent")}
    fewer = result["lower_is_better"]
    for label, key in (
        ("Outcomes prevented" if fewer else "Extra outcomes", "incremental"),
        ("Profit", "profit"),
        (f"Cost for each {'one prevented' if fewer else 'extra outcome'}", "cost_per_outcome"),
    ):
        if result["verdict"] and result[key]:
            estimate, low, high = (
                "unbounded" if result[key][end] is None else f"{result[key][end]:z,.2f}"
                for end in Interval.__annotations__
            )
            lines[label] = f"{estimate} ({low} to {high})"
    return lines
