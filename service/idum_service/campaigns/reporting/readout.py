"""What a campaign earned: its extra outcomes, its profit, and what may be concluded."""

from typing import Literal

from pydantic import BaseModel, Field

from idum.allocation.totals import profit_of
from idum.metrics.intervals import Interval
from idum_service.campaigns.campaign import Campaign, ExactMoney, Spend
from idum_service.campaigns.ledger.storage import Ledger
from idum_service.campaigns.reporting.comparison import Comparison, Groups, SampleRatio, compare
from idum_service.campaigns.reporting.completeness import Refusal, RefusalCode, Reports

Conclusion = Literal["gain", "harm", "no_effect"]
"""Where an interval lies: above 0, below it, or across it."""
CONCLUSIONS = {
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


class Incremental(BaseModel):
    """Extra outcomes, or those prevented. The 95% interval is null with too few buyers."""

    estimate: float
    low: float | None
    high: float | None
    provisional: bool


class CostPerOutcome(BaseModel):
    """What was paid for each extra outcome. Where the gain may be nothing, a figure is null."""

    estimate: float | None
    low: float | None
    high: float | None


class _Heading(BaseModel):
    """The first fields of a readout. pydantic puts those of the last base class first."""

    campaign: str
    verdict: Conclusion | None = Field(description="On profit if there is a `value`.")
    outcome_verdict: Conclusion | None = Field(description="On the outcome, whatever it cost.")
    detail: str = Field(description="The verdict, or why there is none, as a sentence.")
    provisional: bool
    open_windows: int = Field(description="Users whose outcome is not final yet.")
    lower_is_better: bool
    spend: ExactMoney = Field(description="The same as `paid`.")


class Readout(Spend, _Heading):
    """What a campaign earned, against its hold-out."""

    groups: Groups
    sample_ratio: SampleRatio
    refusal: RefusalCode | None = Field(description="Why there is no verdict.")
    incremental: Incremental | None
    profit: Interval | None
    cost_per_outcome: CostPerOutcome | None


def readout(ledger: Ledger, name: str) -> Readout:
    now = ledger.clock()
    with ledger.database.reading() as connection:
        campaign = ledger.read(connection, name)
        reports = Reports.read(connection, campaign, now)
    users = reports.groups["users"].to_numpy()
    held = reports.groups["held"].to_numpy().repeat(users)
    outcomes = reports.groups["outcome"].fill_null(0).to_numpy().repeat(users)
    comparison = compare(held, outcomes, campaign.terms.holdout)

    refusal = reports.refusal() if reports.has_outcomes else _refusal("no_outcomes")
    if refusal:
        comparison["incremental"] = None
    elif comparison["refusal"]:
        refusal = _refusal(comparison["refusal"])
    open_windows = int(reports.groups.filter("open")["users"].sum())
    return _conclude(campaign, comparison, refusal, open_windows, now)


def _refusal(code: RefusalCode) -> Refusal:
    return Refusal(code, REFUSALS[code])


def _conclude(
    campaign: Campaign,
    comparison: Comparison,
    refusal: Refusal | None,
    open_windows: int,
    now: float,
) -> Readout:
    """Gains are set against what was paid, since a reservation is a cost only with its outcome."""
    spend = campaign.spend(now)
    facts = campaign.state.facts
    lower_is_better = facts is not None and facts.lower_is_better
    gain = comparison["incremental"]
    if gain and lower_is_better:
        gain = _negated(gain)
    result = Readout(
        campaign=campaign.name,
        verdict=None,
        outcome_verdict=None,
        detail=f"No verdict. {refusal.cause}" if refusal else "",
        provisional=open_windows > 0,
        open_windows=open_windows,
        lower_is_better=lower_is_better,
        spend=spend.paid,
        **spend.model_dump(),
        groups=comparison["groups"],
        sample_ratio=comparison["sample_ratio"],
        refusal=refusal.code if refusal else None,
        incremental=Incremental(**gain, provisional=open_windows > 0) if gain else None,
        profit=None,
        cost_per_outcome=None,
    )
    if refusal and result.incremental:
        result.incremental.low = result.incremental.high = None
    if gain and not refusal:
        _add_verdict(result, gain, campaign.terms.value)
    return result


def _add_verdict(result: Readout, gain: Interval, value: float | None) -> None:
    paid = float(result.paid)
    subject = "prevented" if result.lower_is_better else "outcomes"
    result.outcome_verdict = _conclusion(gain)
    if value is not None:
        subject = "profit"
        result.profit = profit_of(gain, value, paid)
    result.verdict = _conclusion(result.profit or gain)
    result.detail = CONCLUSIONS[subject][result.verdict]

    def cost(outcomes: float) -> float | None:
        return paid / outcomes if outcomes > 0 else None

    result.cost_per_outcome = CostPerOutcome(
        estimate=cost(gain["estimate"]), low=cost(gain["high"]), high=cost(gain["low"])
    )


def _negated(interval: Interval) -> Interval:
    """Subtracted from 0, so that no effect is not written as -0."""
    return Interval(
        estimate=0 - interval["estimate"], low=0 - interval["high"], high=0 - interval["low"]
    )


def _conclusion(gain: Interval) -> Conclusion:
    return "gain" if gain["low"] > 0 else "harm" if gain["high"] < 0 else "no_effect"
