"""Count a round's decisions on a campaign, and take their cost from its budget and limits."""

from collections.abc import Collection

from idum.arrays import Floats
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.decision import BARRED, TURNED_AWAY, Decision


def book(
    campaign: Campaign,
    decisions: Collection[Decision],
    live: bool,
    date: float,
    corrections: Floats | None,
) -> None:
    """Count and pay for users' first decisions, whose costs have had these `corrections`."""
    state = campaign.state
    state.decided += len(decisions)
    state.arrivals += len(decisions) * live
    for decision in decisions:
        if decision.reason in TURNED_AWAY:
            state.turned_away += 1
        elif decision.reason in BARRED:
            state.barred += 1
        elif decision.reason == "holdout":
            state.held_out += 1
        elif decision.reason == "explore":
            state.explored += decision.cost
    _issue(campaign, decisions, date, corrections)


def book_again(
    campaign: Campaign, decisions: Collection[Decision], date: float, corrections: Floats | None
) -> None:
    """Count and pay for the second decisions of users who had been turned away."""
    campaign.state.turned_away -= len(decisions)
    campaign.state.reconsidered += len(decisions)
    _issue(campaign, decisions, date, corrections)


def _issue(
    campaign: Campaign, decisions: Collection[Decision], date: float, corrections: Floats | None
) -> None:
    state = campaign.state
    offers = campaign.terms.offers
    accounts = campaign.accounts if campaign.terms.limits else None
    for decision in decisions:
        if (offer := decision.offer) is None:
            continue
        state.issued[offer] = state.issued.get(offer, 0) + 1
        cost, to_pay = decision.cost, 0.0
        if offers[offer].charged == "on_redemption":
            correction = 1.0 if corrections is None else corrections.item([*offers].index(offer))
            cost, to_pay = 0, state.liability.issue(offer, cost / correction, date)
        elif offers[offer].deferred:
            state.reserved += cost
        campaign.spent += cost
        if accounts:
            accounts.issue(decision.within_limits, offer, date, cost, to_pay)
