"""Realised against predicted uplift, for recent campaigns. It is what their last looks found."""

from collections.abc import Sequence
from typing import TypedDict, cast

from idum.bundle.manifest import Manifest
from idum.drift.detection import DriftReport
from idum.metrics.intervals import Interval
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.reporting.effect import ALARMS, MISS, EffectStatus, Finding, worst
from idum_service.campaigns.reporting.watch import Watch, last_look

RECENT_SECONDS = 28 * 86_400


class Effect(TypedDict):
    """Uplift for each offer made. docs/monitoring.md explains each field."""

    status: EffectStatus
    offers: int
    predicted: float | None
    realised: Interval | None


class CampaignEffect(Effect):
    """With the version of the model that decides, if there is one."""

    model: str | None


class Effects(Effect):
    """Over the campaigns that had outcomes in the last four weeks, and for each of them."""

    campaigns: dict[str, CampaignEffect]


class WatchedDrift(DriftReport):
    """Whether users are like those in training, and whether offers still have their effect."""

    effect: Effects


def effects(campaigns: Sequence[Campaign], now: float) -> Effects:
    """Only those with the latest one's kind of outcome are added up."""
    recent = _recent(campaigns, now)
    each = {
        campaign.name: CampaignEffect(
            **_effect(watch.status, watch.finding), model=campaign.model or None
        )
        for campaign, watch in recent
    }
    return Effects(**_effect(_status(recent), _together(recent)), campaigns=each)


def with_effect(
    report: DriftReport, manifest: Manifest, campaigns: Sequence[Campaign], now: float
) -> WatchedDrift:
    """The status is `drifted` if the effect has failed, unless the model is newer than that."""
    telling = [
        (campaign, watch)
        for campaign, watch in _recent(campaigns, now)
        if campaign.model == manifest.version or watch.looked > manifest.created.timestamp()
        # An experiment is not expected to pay, so its loss says nothing against the model.
        if not campaign.explores_only or watch.status == "harm"
    ]
    status = "drifted" if _status(telling) in ALARMS else report["status"]
    return cast(WatchedDrift, {**report, "status": status, "effect": effects(campaigns, now)})


def _recent(campaigns: Sequence[Campaign], now: float) -> list[tuple[Campaign, Watch]]:
    """The latest first."""
    looks = [(campaign, last_look(campaign)) for campaign in campaigns if campaign.state.watch]
    recent = [look for look in looks if look[1].looked and now - look[1].looked < RECENT_SECONDS]
    return sorted(recent, key=lambda look: -look[0].state.created)


def _status(recent: Sequence[tuple[Campaign, Watch]]) -> EffectStatus:
    """Small campaigns may show together what none shows alone."""
    return worst([_together(recent).status, *(watch.status for _, watch in recent)])


def _together(recent: Sequence[tuple[Campaign, Watch]]) -> Finding:
    def outcome(campaign: Campaign) -> object:
        facts = campaign.state.facts
        return facts and (facts.kind, facts.lower_is_better)

    found = [(outcome(campaign), watch.finding) for campaign, watch in recent if watch.finding]
    return Finding.total([finding for kind, finding in found if kind == found[0][0]])


def _effect(status: EffectStatus, finding: Finding | None) -> Effect:
    """Of the offers that the model expects an effect of; of all, if there are none."""
    if finding is None:
        return Effect(status=status, offers=0, predicted=None, realised=None)
    gain = finding.realised if finding.realised.recipients else finding.gain
    offers = round(gain.recipients)
    predicted = finding.predicted / offers if finding.realised.recipients else None
    realised = None
    if gain.is_measured:
        total = gain.sequence(MISS)
        realised = Interval(
            estimate=total["estimate"] / offers,
            low=total["low"] / offers,
            high=total["high"] / offers,
        )
    return Effect(status=status, offers=offers, predicted=predicted, realised=realised)
