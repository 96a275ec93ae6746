"""Look at a campaign's effect as its outcomes come in, and pause it if it does harm or loses money.

A look reads the ledger once, under no lock, and keeps what it found in the campaign's row. So
checkouts never wait for one, and /drift and /metrics read no decisions.
"""

import time
from dataclasses import dataclass, field

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from idum.metrics.wording import format_interval
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.ledger.storage import Ledger
from idum_service.campaigns.reporting.completeness import Reports
from idum_service.campaigns.reporting.effect import (
    MISS,
    EffectStatus,
    Finding,
    lower_is_better,
    worst,
)
from idum_service.database.tables import decisions

READ_FOR_EACH_NEW = 10
"""A look reads about so many decisions in the time that it takes to store one, or one outcome."""
QUICK_DECISIONS = 100_000
QUICK_FOR_EACH_SENT = 100
"""A request waits for a look at no more decisions than the first, and these for each outcome."""
REST = 20
"""In the background, a campaign rests this many times as long as its last look took."""
PATIENCE_SECONDS = 300
"""How long the background waits for a stream of outcomes to stop, or for another worker's look."""


class Watch(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the last look found. It is kept as JSON in `State.watch`."""

    status: EffectStatus = "insufficient_data"
    finding: Finding | None = None
    """Of all the campaign's decisions. None while its outcomes cannot be trusted."""
    alarm: Finding | None = None
    """Of the decisions that call for a pause, if any do."""
    looked: float = 0.0
    outcomes: int = 0
    decided: int = 0
    """These two are the campaign's counts at that time."""
    rests_until: float = 0.0

    resumed_after: float = 0.0
    """Its owner has seen the evidence about the decisions up to this time, and has gone on."""
    sound_until: float = 0.0
    """The decisions up to this time showed a gain. Later ones are also judged by themselves, or a
    good start would long hide an effect that has reversed since."""
    stopped_after: float = 0.0
    """The time of the last decision before it paused itself, until it is resumed."""


def last_look(campaign: Campaign) -> Watch:
    return msgspec.json.decode(campaign.state.watch or "{}", type=Watch)


def look(ledger: Ledger, name: str) -> None:
    started = time.monotonic()
    now = ledger.clock()
    with ledger.database.reading() as connection:
        seen = ledger.read(connection, name)
        before = last_look(seen)
        if before.stopped_after and seen.state.paused not in ("harm", "loss"):
            before = replace(before, resumed_after=before.stopped_after, stopped_after=0.0)
        reports = Reports.read(connection, seen, now, [before.resumed_after, before.sound_until])
    watch = _judge(reports, before, now)
    watch = replace(watch, rests_until=now + REST * (time.monotonic() - started))

    with ledger.locked(name) as (connection, campaign):
        overtaken = last_look(campaign).outcomes > watch.outcomes
        if overtaken or (campaign.state.paused, campaign.terms) != (seen.state.paused, seen.terms):
            return
        _keep(campaign, watch)
        pause_if_alarmed(connection, campaign, now)


def pause_if_alarmed(connection: sa.Connection, campaign: Campaign, now: float) -> None:
    """For a locked campaign. An alarm that is raised during a pause waits for the pause's end."""
    watch = last_look(campaign)
    is_unheeded = not watch.stopped_after and campaign.closure(now) is None
    if watch.alarm and is_unheeded and campaign.terms.pause_on_harm:
        campaign.pause(now, "harm" if watch.alarm.status == "harm" else "loss")
        campaign.state.paused_because = (_evidence(watch.alarm, campaign),)
        _keep(campaign, replace(watch, stopped_after=_last_decision(connection, campaign)))


def look_if_quick(ledger: Ledger, name: str, sent: int) -> None:
    """After a request that `sent` so many outcomes. A look that is not made is the `Watcher`'s."""
    campaign = ledger.settled(name)
    state = campaign.state
    watch = last_look(campaign)
    new = state.outcomes_stored - watch.outcomes + state.decided - watch.decided
    most = min(READ_FOR_EACH_NEW * new, QUICK_DECISIONS + QUICK_FOR_EACH_SENT * sent)
    if state.decided <= most:
        look(ledger, name)


@dataclass
class Watcher:
    """A worker's background job. It looks at campaigns whose last outcomes nobody has looked at."""

    ledger: Ledger
    _counts: dict[str, int] = field(default_factory=dict)

    def catch_up(self) -> None:
        """A file that is sent in pieces is waited for, since a piece may hold one group alone."""
        for campaign in self.ledger.all():
            stored = campaign.state.outcomes_stored
            is_quiet = self._counts.get(campaign.name) == stored
            self._counts[campaign.name] = stored
            if self._is_due(campaign, is_quiet) and self._claim(campaign.name, is_quiet):
                look(self.ledger, campaign.name)

    def _is_due(self, campaign: Campaign, is_quiet: bool) -> bool:
        watch = last_look(campaign)
        now = self.ledger.clock()
        has_waited = now - max(watch.looked, campaign.state.created) > PATIENCE_SECONDS
        # A clock that was far ahead must not put the watch to sleep.
        rests = now < watch.rests_until < now + REST * PATIENCE_SECONDS
        has_news = campaign.state.outcomes_stored > watch.outcomes
        return has_news and (is_quiet or has_waited) and not rests

    def _claim(self, name: str, is_quiet: bool) -> bool:
        """So that one worker looks, and not all."""
        with self.ledger.locked(name) as (_, campaign):
            if is_due := self._is_due(campaign, is_quiet):
                until = self.ledger.clock() + PATIENCE_SECONDS
                _keep(campaign, replace(last_look(campaign), rests_until=until))
        return is_due


def _last_decision(connection: sa.Connection, campaign: Campaign) -> float:
    query = sa.select(sa.func.max(decisions.c.decided)).where(decisions.c.campaign == campaign.id)
    return connection.scalar(query) or 0.0


def _keep(campaign: Campaign, watch: Watch) -> None:
    campaign.state.watch = msgspec.json.encode(watch).decode()


def _judge(reports: Reports, before: Watch, now: float) -> Watch:
    campaign = reports.campaign
    state = campaign.state
    watch = replace(before, looked=now, outcomes=state.outcomes_stored, decided=state.decided)
    if not reports.sums.has_controls or reports.up_to_horizon().refusal():
        return replace(watch, status="insufficient_data", finding=None, alarm=None)

    def since(start: float) -> Finding:
        return Finding.of(reports.cohorts(start), campaign.terms.value, lower_is_better(campaign))

    whole = since(0.0)
    unseen = since(watch.resumed_after)
    latest = since(max(watch.resumed_after, watch.sound_until))
    status = worst([whole.status, unseen.status, latest.status])
    watch = replace(watch, status=status, finding=whole)
    if latest.shows_gain:
        is_all_judged = all(each.can_be_judged for each in reports.cohorts(watch.sound_until))
        watch = replace(watch, sound_until=reports.horizon if is_all_judged else reports.until)
    alarms = [each for why in ("harm", "loss") for each in (unseen, latest) if each.status == why]
    return replace(watch, alarm=next(iter(alarms), None))


def _evidence(finding: Finding, campaign: Campaign) -> str:
    gain = format_interval(finding.gain.sequence(MISS))
    outcomes = "outcomes prevented" if lower_is_better(campaign) else "extra outcomes"
    brought = f"{finding.gain.recipients:,.0f} offers brought {gain} {outcomes}"
    if finding.status == "harm":
        return f"Its offers do harm: {brought}, against like users who got nothing."
    return f"It loses money: {brought}, and needed {finding.break_even:,.0f} to pay for themselves."
