"""Run the policy's steps for a campaign's users, whether they come one by one or in a file.

This reads and changes a `Campaign` in memory and nothing else. The ledger makes the result durable.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from idum.arrays import Indices
from idum_service.campaigns.accounts import packed
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.decision import Decision
from idum_service.campaigns.demand import NOBODY, DemandHistogram
from idum_service.campaigns.policy import booking, limit_pricing, reconsideration, rhythm
from idum_service.campaigns.policy.debit import debit
from idum_service.campaigns.policy.eligibility import Options
from idum_service.campaigns.policy.limit_pricing import KNOWN_ROWS, RecentUsers
from idum_service.campaigns.policy.outlook import Outlook
from idum_service.campaigns.policy.pricing import plan_price
from idum_service.campaigns.policy.randomisation import Draws, plan_exploration, randomise
from idum_service.campaigns.sample import Sample

ROUND_USERS = 1_000
LAST_ROUND_USERS = 10
"""The price is planned again after so many users: fewer near the end, where errors would stay."""


@dataclass(frozen=True)
class Pending:
    """The demand of a file or request. The price allows for all of it, in whatever order it is."""

    whole: DemandHistogram
    """Of its users who had no decision."""
    ahead: DemandHistogram
    """Of those of them who are still to be decided, the present ones included."""
    waiting: DemandHistogram
    """Of its users who are still to be considered again, the present ones included."""
    later: Sequence[Sample] = ()
    """With limits: of all its users whose turn comes after the present ones'."""


@dataclass(frozen=True)
class Call:
    """When some users are decided, and how they came."""

    now: float
    date: float
    """What is put on their decisions."""
    live: bool = True
    """They show the pace of arrivals."""
    recent: RecentUsers | None = None
    """For a campaign with limits."""


def run_steps(
    options: Options, draws: Draws, outlook: Outlook, explore: bool = True
) -> list[Decision]:
    """One round: some users, in their turns, under one plan of the price."""
    exploration = plan_exploration(outlook)
    lots = randomise(draws, outlook.terms, exploration.share if explore else 0.0)
    return debit(options, draws, lots, plan_price(outlook, exploration), outlook)


def choose(
    campaign: Campaign,
    keys: Sequence[bytes],
    options: Options,
    call: Call,
    pending: Pending | None = None,
) -> dict[int, Decision]:
    """A first decision for each user, by index."""
    state = campaign.state
    ahead = pending.ahead if pending else options.demand(state.top)
    waiting = pending.waiting if pending else NOBODY
    forecast = campaign.expect_more_like(pending.whole.resized(len(keys)) if pending else ahead)
    if call.live:
        rhythm.count(campaign, len(keys), call.date)

    turns = _Turns(campaign, options, Draws.of(keys, state.salt), call, pending)
    chosen: dict[int, Decision] = {}
    while len(turns.order):
        to_come = _to_come(campaign, ahead, forecast, call)
        users, decisions = turns.next_round(to_come, waiting, _round_size(to_come))
        booking.book(campaign, decisions, call.live, call.date, options.corrections)
        chosen.update(zip(users.tolist(), decisions, strict=True))
        if len(turns.order):
            ahead -= options[users].demand(state.top)
    return dict(sorted(chosen.items()))


def choose_again(
    campaign: Campaign, keys: Sequence[bytes], options: Options, call: Call, pending: Pending
) -> dict[int, Decision]:
    """A second decision, by index, for those who were turned away and now have money."""
    options = options.without_doubt()
    to_come = _to_come(campaign, pending.ahead, campaign.forecast, call)
    waiting = pending.waiting
    draws = Draws.of(keys, campaign.state.salt, b"again")
    turns = _Turns(campaign, options, draws, call, pending, again=True)
    chosen: dict[int, Decision] = {}
    while len(turns.order):
        users, decisions = turns.next_round(to_come, waiting, _round_size(to_come + waiting))
        second = reconsideration.second_decisions(users.tolist(), decisions)
        booking.book_again(campaign, second.values(), call.date, options.corrections)
        chosen |= second
        waiting -= options[users].demand(campaign.state.top)
    return chosen


class _Turns:
    """Some users, in the order in which they are decided."""

    def __init__(
        self,
        campaign: Campaign,
        options: Options,
        draws: Draws,
        call: Call,
        pending: Pending | None,
        again: bool = False,
    ) -> None:
        self.order = draws.turn.argsort(kind="stable")
        """Of those whose turn is still to come."""
        self._campaign = campaign
        self._options = options
        self._draws = draws
        self._call = call
        self._again = again
        self._later = pending.later if pending else ()
        self._sample = options.sample(draws) if campaign.terms.limits else None
        if again or not call.live:  # A mailing changes what is known of the users to come.
            campaign.expire_prices()

    def next_round(
        self, to_come: DemandHistogram, waiting: DemandHistogram, size: int
    ) -> tuple[Indices, list[Decision]]:
        """At most `size` users, and their decisions, which are still to be booked."""
        outlook = self._outlook(to_come, waiting)
        if self._sample is not None:
            outlook = self._with_limits(outlook, self._sample)
        users, self.order = self.order[:size], self.order[size:]
        decisions = run_steps(self._options[users], self._draws[users], outlook, not self._again)
        if self._sample is not None:
            sample = self._sample[users]
            stored = zip(decisions, packed(sample.within), sample.packed(), strict=True)
            for decision, within, prospects in stored:
                decision.within_limits = within
                decision.prospects = prospects
        return users, decisions

    def _outlook(self, to_come: DemandHistogram, waiting: DemandHistogram) -> Outlook:
        campaign = self._campaign
        return Outlook(
            terms=campaign.terms,
            left=min(campaign.to_issue(self._call.now), campaign.left_to_learn),
            left_to_explore=campaign.left_to_explore,
            to_come=to_come,
            waiting=waiting,
            top=campaign.state.top,
            usual_cost=campaign.state.boldness.usual_cost,
        )

    def _with_limits(self, outlook: Outlook, sample: Sample) -> Outlook:
        campaign = self._campaign
        state = campaign.state
        call = self._call
        if self._again or limit_pricing.is_due(campaign, call.date):
            assert call.recent
            known = Sample.joined([sample[self.order].thinned(KNOWN_ROWS), *self._later])
            alike = Sample.joined([sample.thinned(KNOWN_ROWS), *self._later])
            coming = limit_pricing.Coming(known, alike, call.recent, call.live, self._again)
            state.price_list = limit_pricing.plan_prices(campaign, coming, outlook, call.date)
        prices = state.price_list.prices if state.price_list else ()
        rooms = campaign.accounts.rooms(call.date, state.liability)
        return replace(outlook, scopes=campaign.accounts.scopes, rooms=rooms, prices=prices)


def _to_come(
    campaign: Campaign, ahead: DemandHistogram, forecast: DemandHistogram, call: Call
) -> DemandHistogram:
    """The users who are known to be `ahead`, and the rest of the audience as forecast."""
    unseen = max(0.0, campaign.users_to_come(call.now, call.live) - ahead.users)
    return ahead + forecast.resized(unseen)


def _round_size(to_come: DemandHistogram) -> int:
    return int(min(ROUND_USERS, max(LAST_ROUND_USERS, to_come.users / 3)))
