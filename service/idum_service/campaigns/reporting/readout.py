"""What a campaign earned: its extra outcomes, its profit, and what may be concluded."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, TypedDict

import polars as pl
from pydantic import BaseModel, Field

from idum.allocation.totals import profit_of
from idum.metrics.intervals import Interval
from idum_service.campaigns.campaign import Campaign, ExactMoney, Spend
from idum_service.campaigns.ledger.storage import Ledger
from idum_service.campaigns.reporting.comparison import compare
from idum_service.campaigns.reporting.completeness import Refusal, RefusalCode, Reports
from idum_service.campaigns.reporting.effect import Cohort, cost_due, lower_is_better
from idum_service.campaigns.reporting.gain import Gain
from idum_service.campaigns.reporting.sums import ALL, Sums, Totals

FEWEST_BUYERS = 10
FEWEST_BUYERS_OF_AMOUNTS = 25
"""In the hold-out, or among the controls."""
MISMATCH_Z_SCORE = 3.9
"""A fair hold-out is this far from its planned share once in 10,000 campaigns."""
UNFINISHED = 0.1
IDLE_SECONDS = 7 * 86_400
"""With that share of its audience and budget to come, a campaign goes on, unless so long idle."""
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
NOT_YET_EARNED = "The campaign has not earned back its cost so far, but outcomes are still coming."
REFUSALS = {
    "no_holdout": "The campaign has nobody in its hold-out, or nobody outside it, to compare.",
    "no_outcomes": "No outcomes have been recorded yet.",
    "sample_ratio": (
        "The hold-out is far from its planned share, so the groups may not be comparable."
    ),
    "too_few_buyers": "The hold-out has too few buyers for an honest interval.",
}


class Group(TypedDict):
    """Some users, how many had an outcome, and their mean outcome."""

    users: int
    buyers: int
    mean: float | None


class Groups(TypedDict):
    policy: Group
    holdout: Group


class SampleRatio(TypedDict):
    """The hold-out's share of the users, and whether it is as near the plan as chance allows."""

    expected: float
    observed: float
    ok: bool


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


class Result(BaseModel):
    """What one offer earned. Its fields mean what the readout's do."""

    recipients: int
    paid: float
    predicted: float | None = Field(description="The extra outcomes that the model expected.")
    verdict: Conclusion | None = None
    outcome_verdict: Conclusion | None = None
    incremental: Incremental | None = None
    profit: Interval | None = None
    cost_per_outcome: CostPerOutcome | None = None


class _Heading(BaseModel):
    """The first fields of a readout. pydantic puts those of the last base class first."""

    campaign: str
    verdict: Conclusion | None = Field(description="On profit if there is a `value`.")
    outcome_verdict: Conclusion | None = Field(description="On the outcome, whatever it cost.")
    detail: str = Field(description="The verdict, or why there is none, as a sentence.")
    provisional: bool
    sequential: bool = Field(
        description="More is to come, so the intervals are wider, and hold however often you look."
    )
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
    predicted: float | None = Field(description="The extra outcomes that the model expected.")
    offers: dict[str, Result]


def readout(ledger: Ledger, name: str) -> Readout:
    """Gains are set against what was paid, since a reservation is a cost only with its outcome."""
    now = ledger.clock()
    with ledger.database.reading() as connection:
        campaign = ledger.read(connection, name)
        reports = Reports.read(connection, campaign, now)
    spend = campaign.spend(now)
    provisional = reports.open_windows > 0
    sequential = provisional or _goes_on(campaign, now)
    periods = reports.sums.periods.values()
    evidence = _Evidence(campaign, periods, reports.cohorts(), provisional, sequential)

    held = pl.col("held")
    groups = Groups(policy=_group(reports, ~held), holdout=_group(reports, held))
    ratio = _sample_ratio(groups, campaign.terms.holdout)
    refusal = _refusal(reports, groups, ratio, evidence.gain(ALL))
    whole = evidence.result(ALL, refusal, None if campaign.untold_offers else float(spend.paid))
    return Readout(
        campaign=campaign.name,
        detail=f"No verdict. {refusal.cause}" if refusal else _detail(whole, campaign),
        provisional=provisional,
        sequential=sequential,
        open_windows=reports.open_windows,
        lower_is_better=lower_is_better(campaign),
        spend=spend.paid,
        groups=groups,
        sample_ratio=ratio,
        refusal=refusal.code if refusal else None,
        offers={
            offer: evidence.result(i, refusal) for i, offer in enumerate(campaign.terms.offers)
        },
        **spend.model_dump(),
        **whole.model_dump(exclude={"recipients", "paid"}),
    )


@dataclass(frozen=True)
class _Evidence:
    campaign: Campaign
    periods: Collection[Sums]
    """Of every decision."""
    cohorts: list[Cohort]
    """Of those that can be compared so far."""
    provisional: bool
    sequential: bool

    def gain(self, offers: int) -> Gain:
        parts = [cohort.sums for cohort in self.cohorts]
        return compare(parts, offers, lower_is_better(self.campaign))

    def result(self, offers: int, refusal: Refusal | None, paid: float | None = None) -> Result:
        """For one offer, by its index, or for `ALL`."""
        gain = self.gain(offers)
        recipients = Totals.of(part.recipients[offers] for part in self.periods)
        result = Result(
            recipients=round(recipients.users),
            paid=round(recipients.charged, 6) if paid is None else paid,
            predicted=recipients.predicted_gain,
        )
        is_untried = offers != ALL and not gain.recipients
        if is_untried or (refusal and refusal.code != "too_few_buyers"):
            return result
        result.incremental = Incremental(
            estimate=gain.estimate, low=None, high=None, provisional=self.provisional
        )
        if not refusal and (offers == ALL or gain.is_measured):
            self._conclude(result, gain.sequence() if self.sequential else gain.interval(), offers)
        return result

    def _conclude(self, result: Result, gain: Interval, offers: int) -> None:
        result.incremental = Incremental(**gain, provisional=self.provisional)
        result.verdict = result.outcome_verdict = _conclusion(gain)
        if value := self.campaign.terms.value:
            result.profit = profit_of(gain, value, result.paid)
            result.verdict = _conclusion(result.profit)
            may_yet_pay = value * gain["high"] >= cost_due(self.cohorts, offers)
            if result.verdict == "harm" and self.provisional and may_yet_pay:
                result.verdict = "no_effect"

        def cost(outcomes: float) -> float | None:
            return result.paid / outcomes if outcomes > 0 else None

        result.cost_per_outcome = CostPerOutcome(
            estimate=cost(gain["estimate"]), low=cost(gain["high"]), high=cost(gain["low"])
        )


def _goes_on(campaign: Campaign, now: float) -> bool:
    """With a short window, a campaign of daily mailings has none open whenever it is looked at."""
    return (
        campaign.closure(now) != "ended"
        and campaign.users_to_come(now) > UNFINISHED * campaign.terms.audience
        and campaign.left(now) > UNFINISHED * campaign.budget
        and now - max(campaign.state.clocks, default=0.0) < IDLE_SECONDS
    )


def _group(reports: Reports, members: pl.Expr) -> Group:
    sums = reports.groups.filter(members).select(pl.sum("users", "buyers", "y"))
    users, buyers, total = sums.row(0)
    return Group(users=users, buyers=buyers, mean=total / users if users else None)


def _sample_ratio(groups: Groups, holdout: float) -> SampleRatio:
    held = groups["holdout"]["users"]
    users = held + groups["policy"]["users"]
    z_score = (held - holdout * users) / math.sqrt(users * holdout * (1 - holdout) or 1)
    return SampleRatio(
        expected=holdout, observed=held / max(users, 1), ok=abs(z_score) < MISMATCH_Z_SCORE
    )


def _refusal(reports: Reports, groups: Groups, ratio: SampleRatio, gain: Gain) -> Refusal | None:
    def refused(code: RefusalCode) -> Refusal:
        return Refusal(code, REFUSALS[code])

    if not reports.has_outcomes:
        return refused("no_outcomes")
    if refusal := reports.refusal():
        return refusal
    by_lot_alone = not reports.campaign.terms.holdout and reports.sums.has_controls
    if not (groups["policy"]["users"] and (groups["holdout"]["users"] or by_lot_alone)):
        return refused("no_holdout")
    if not ratio["ok"]:
        return refused("sample_ratio")
    # In an experiment, most controls are outside the hold-out.
    controls = Totals.of(sums.controls[0, ALL] for sums in reports.sums.periods.values())
    buyer_share = controls.buyers / (controls.users or 1)
    fewest = FEWEST_BUYERS_OF_AMOUNTS if reports.groups["amounts"].sum() else FEWEST_BUYERS
    if max(groups["holdout"]["buyers"], buyer_share * gain.controls) < fewest:
        return refused("too_few_buyers")
    return None


def _detail(whole: Result, campaign: Campaign) -> str:
    assert whole.verdict  # Only a refusal leaves none.
    if not whole.profit:
        return CONCLUSIONS["prevented" if lower_is_better(campaign) else "outcomes"][whole.verdict]
    if whole.verdict != _conclusion(whole.profit):
        return NOT_YET_EARNED
    return CONCLUSIONS["profit"][whole.verdict]


def _conclusion(gain: Interval) -> Conclusion:
    return "gain" if gain["low"] > 0 else "harm" if gain["high"] < 0 else "no_effect"
