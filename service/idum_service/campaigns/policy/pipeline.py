"""Run the policy's steps for a campaign's users, whether they come one by one or in a file.

This reads and changes a `Campaign` in memory and nothing else. The ledger makes the result durable.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.decision import Decision
from idum_service.campaigns.demand import NOBODY, DemandHistogram
from idum_service.campaigns.policy import reconsideration
from idum_service.campaigns.policy.debit import debit
from idum_service.campaigns.policy.eligibility import Options
from idum_service.campaigns.policy.outlook import Outlook
from idum_service.campaigns.policy.pricing import plan_price
from idum_service.campaigns.policy.randomisation import Draws, plan_exploration, randomise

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
    now: float,
    pending: Pending | None = None,
    live: bool = True,
) -> dict[int, Decision]:
    """A first decision for each user, by index. `live` users show the pace of arrivals."""
    state = campaign.state
    ahead = pending.ahead if pending else options.demand(state.top)
    waiting = pending.waiting if pending else NOBODY
    forecast = campaign.expect_more_like(pending.whole.resized(len(keys)) if pending else ahead)

    draws = Draws.of(keys, state.salt)
    order = draws.turn.argsort(kind="stable")
    chosen: dict[int, Decision] = {}
    while len(chosen) < len(keys):
        to_come = _to_come(campaign, ahead, forecast, now, live)
        users = order[len(chosen) :][: _round_size(to_come)]
        present = options[users]
        decisions = run_steps(present, draws[users], _outlook(campaign, to_come, waiting, now))
        campaign.book(decisions, live)
        chosen.update(zip(users.tolist(), decisions, strict=True))
        if len(chosen) < len(keys):
            ahead -= present.demand(state.top)
    return dict(sorted(chosen.items()))


def choose_again(
    campaign: Campaign,
    keys: Sequence[bytes],
    options: Options,
    now: float,
    pending: Pending,
    live: bool,
) -> dict[int, Decision]:
    """A second decision, by index, for those who were turned away and now have money."""
    options = options.without_doubt()
    to_come = _to_come(campaign, pending.ahead, campaign.forecast, now, live)
    outlook = _outlook(campaign, to_come, pending.waiting, now)
    draws = Draws.of(keys, campaign.state.salt, b"again")
    order = draws.turn.argsort(kind="stable")
    chosen: dict[int, Decision] = {}
    while len(order):
        users = order[: _round_size(to_come + outlook.waiting)]
        order = order[len(users) :]
        present = options[users]
        decisions = run_steps(present, draws[users], outlook, explore=False)
        second = reconsideration.second_decisions(users.tolist(), decisions)
        campaign.book_again(second.values())
        chosen |= second
        waiting = outlook.waiting - present.demand(outlook.top)
        outlook = replace(outlook, left=campaign.left(now), waiting=waiting)
    return chosen


def _to_come(
    campaign: Campaign, ahead: DemandHistogram, forecast: DemandHistogram, now: float, live: bool
) -> DemandHistogram:
    """The users who are known to be `ahead`, and the rest of the audience as forecast."""
    unseen = max(0.0, campaign.users_to_come(now, live) - ahead.users)
    return ahead + forecast.resized(unseen)


def _round_size(to_come: DemandHistogram) -> int:
    return int(min(ROUND_USERS, max(LAST_ROUND_USERS, to_come.users / 3)))


def _outlook(
    campaign: Campaign, to_come: DemandHistogram, waiting: DemandHistogram, now: float
) -> Outlook:
    return Outlook(
        terms=campaign.terms,
        left=min(campaign.left(now), campaign.left_to_learn),
        left_to_explore=campaign.left_to_explore,
        to_come=to_come,
        waiting=waiting,
        top=campaign.state.top,
    )
