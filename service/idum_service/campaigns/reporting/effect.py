"""What outcomes that are still coming in can show of a campaign: the rule by which it pauses.

Early on, a coupon is paid for and its gain has yet to show. So an offer is held only to the part
of its cost, and of its predicted uplift, that is *due*. That is told from the users who got
nothing: their outcomes so far, as a share of their baselines.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self, get_args

import msgspec

from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.reporting.comparison import compare
from idum_service.campaigns.reporting.gain import Gain
from idum_service.campaigns.reporting.sums import ALL, PREDICTED, Sums, Totals

EffectStatus = Literal["insufficient_data", "consistent", "weaker", "loss", "harm"]
"""From best to worst. `weaker` is surely less than half of the predicted uplift."""
ALARMS = ("weaker", "loss", "harm")
Stage = Literal["complete", "closed", "open"]
"""Of outcome windows. `complete` ones are closed, and the team has said that all is in."""
MISS = 0.1
"""The sequence's two ends share this, and only the upper one raises an alarm."""
WEAKER = 0.5
NEARLY_ALL = 0.95


@dataclass(frozen=True)
class Cohort:
    """The users whose outcome windows are at one stage."""

    stage: Stage
    sums: Sums

    @property
    def can_be_judged(self) -> bool:
        """At first, a small lag in one group's reports would pass for a large effect."""
        usual = _share_of_usual(Totals(*self.sums.unoffered))
        return self.stage != "open" or self._is_whole or usual is None or usual >= 0.5

    @property
    def due(self) -> float:
        """The share of the offers' gain that should have shown by now."""
        if self.stage == "complete":
            return 1.0
        usual = _share_of_usual(Totals(*self.sums.unoffered))
        if usual is None:
            return float(self.stage == "closed" and self._is_whole)
        # The users like the recipients may come last in a file that is sent in pieces.
        alike = _share_of_usual(Totals(*self.sums.controls[0, ALL]))
        share = min(1.0, usual, 1.0 if alike is None else alike)
        # A gain may come later than the usual outcomes do: as late as their second half.
        return float(max(0.0, share if self.stage == "closed" else 2 * share - 1))

    @property
    def _is_whole(self) -> bool:
        groups = (Totals(*self.sums.unoffered), Totals(*self.sums.recipients[ALL]))
        return all(group.reported >= NEARLY_ALL * group.users for group in groups)


class Finding(msgspec.Struct, frozen=True):
    """Each figure is a total of outcomes. Findings of several campaigns add up."""

    gain: Gain
    break_even: float
    """The gain that would earn back the cost that is due. 0 with no `value`."""
    realised: Gain
    """The gain of the offers that the model expects an effect of."""
    predicted: float
    due: float
    """The part of `predicted` that should have shown by now."""

    @classmethod
    def of(cls, cohorts: Sequence[Cohort], value: float | None, falling: bool) -> Self:
        """`falling` says that lower is better."""
        judged = [cohort for cohort in cohorts if cohort.can_be_judged]
        parts = [cohort.sums for cohort in judged]
        predicted = [
            Totals.of([part.recipients[PREDICTED]]).predicted_gain or 0.0 for part in parts
        ]
        return cls(
            compare(parts, ALL, falling),
            cost_due(judged) / value if value else 0.0,
            compare(parts, PREDICTED, falling),
            sum(predicted),
            sum(cohort.due * gain for cohort, gain in zip(judged, predicted, strict=True)),
        )

    @classmethod
    def total(cls, findings: Sequence[Finding]) -> Self:
        return cls(
            Gain.total([finding.gain for finding in findings]),
            sum(finding.break_even for finding in findings),
            Gain.total([finding.realised for finding in findings]),
            sum(finding.predicted for finding in findings),
            sum(finding.due for finding in findings),
        )

    @property
    def status(self) -> EffectStatus:
        if not self.gain.is_measured:
            return "insufficient_data"
        most = self.gain.sequence(MISS)["high"]
        if most < 0:
            return "harm"
        if most < self.break_even:
            return "loss"
        falls_short = self.realised.sequence(MISS)["high"] < WEAKER * self.due
        return "weaker" if self.realised.is_measured and falls_short else "consistent"

    @property
    def shows_gain(self) -> bool:
        return self.gain.is_measured and self.gain.sequence(MISS)["low"] > self.break_even


def worst(statuses: Sequence[EffectStatus]) -> EffectStatus:
    return max(statuses, key=get_args(EffectStatus).index)


def lower_is_better(campaign: Campaign) -> bool:
    facts = campaign.state.facts
    return facts is not None and facts.lower_is_better


def cost_due(cohorts: Sequence[Cohort], offers: int = ALL) -> float:
    """The part of what these offers have cost that their gain should have earned back by now."""
    return float(sum(each.due * Totals(*each.sums.recipients[offers]).charged for each in cohorts))


def _share_of_usual(users: Totals) -> float | None:
    """Their outcomes over their baselines. None if they have no baseline."""
    return users.y / users.b if users.b > 0 else None
