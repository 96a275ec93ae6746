"""What a campaign's owner should know about its money, in words."""

from decimal import Decimal

from idum.allocation.money import as_money
from idum.errors import listed, quoted
from idum_service.campaigns.campaign import Campaign, Spend

SHORT_WINDOW = 600
RECONSIDER = 'assign them again with --reconsider ("reconsider": true)'


def notes(campaign: Campaign, now: float) -> list[str]:
    spend = campaign.spend(now)
    lines = []
    if campaign.state.paused in ("harm", "loss"):
        lines.append(
            f"It paused itself. {campaign.state.paused_because[0]} Mend the offer, or train again "
            "and move it to the new model. Once resumed, it is judged on its new decisions alone."
        )
    elif features := campaign.state.paused_because:
        lines.append(
            f"It paused itself: recent users' {listed(features)} is unlike anything that its model "
            "learnt from. Mend the feed (old dates need a column as_of) and resume it; or, if the "
            "users have truly changed, train again and move it to the new model."
        )
    if exploring := _exploring(campaign):
        lines.append(exploring)
    window = campaign.terms.outcome_window.total_seconds()
    if window < SHORT_WINDOW and any(offer.deferred for offer in campaign.terms.offers.values()):
        lines.append(f"Its outcome window is only {window:g} seconds. A week is written P7D.")
    if spend.overspent:
        lines.append(
            f"It is overspent by {spend.overspent:,f}: conversions or discounts were reported "
            "after their money had gone to others."
        )
    if spend.reserved:
        lines.append(
            f"{spend.reserved:,f} is reserved for offers that may still be redeemed. Once a "
            "window has closed, an outcome of 0 frees its money; so do outcomes sent with "
            '--complete ("complete": true).'
        )
    lines += _of_discounts(campaign, spend)
    if campaign.state.decided and campaign.closure(now) != "ended":
        lines.append(_what_is_left(campaign, spend.remaining, now))
    return lines


def _of_discounts(campaign: Campaign, spend: Spend) -> list[str]:
    state = campaign.state
    lines = [
        f"{quoted(offer)} has cost {as_money(more):,f} more than it was charged. If it is a "
        "percentage, say so in the next campaign's terms."
        for offer, more in state.surcharges.items()
        if more
    ]
    if spend.expected and not state.liability.checkout_asks:
        lines.append(
            f"{spend.expected:,.2f} is kept for coupons that are charged on redemption. Checkout "
            "has asked for none yet, and the budget is hard only where it asks. Without it, send "
            "the discounts with the outcomes (--cost)."
        )
    elif spend.expected:
        lines.append(f"The coupons that are out are expected to cost {spend.expected:,.2f} more.")
    if state.refused:
        lines.append(
            f"Checkout was refused {state.refused:,} times for want of money. Raise the budget, "
            "or the limit that is used up, to honour the coupons that are out."
        )
    return lines


def _exploring(campaign: Campaign) -> str | None:
    """What it does about the offers of which no model has shown an effect."""
    terms = campaign.terms
    unseen = campaign.state.facts.unseen if campaign.state.facts else ()
    never = terms.uniform is not None and not all(terms.uniform)
    if not campaign.explores_only:
        fate = "never offered, as exploration is off" if never else "tried beside the others"
        return f"New to its model, and so {fate}: {listed(unseen)}." if unseen else None
    if not campaign.model:
        cause = "It has no model"
    elif len(unseen) == len(terms.offers):
        cause = f"Its model has never seen {listed(unseen)}"
    else:
        cause = "Its model showed no effect of these offers"
        cause += f", and has never seen {listed(unseen)}" * bool(unseen)
    if never:
        return f"{cause}, and exploration is off, so it makes no offers."
    text = (
        f"{cause}, so it only explores: offers go out at random, for the next model to learn from."
    )
    if campaign.allowance < campaign.budget:
        most = round(as_money(campaign.allowance), 2)
        text += f" It spends only what that takes: at most {most:,f} of the budget."
    return text


def _what_is_left(campaign: Campaign, left: Decimal, now: float) -> str:
    state = campaign.state
    to_come = round(campaign.users_to_come(now))
    lacking = "money, or of room in a limit" if campaign.terms.limits else "money"
    waiting = f" {state.turned_away:,} users were turned away for want of {lacking}."
    fixed = [o.face or 0 for o in campaign.terms.offers.values() if o.charged != "on_redemption"]
    usual = state.boldness.usual_cost
    if left < as_money(min([*fixed, *([round(usual)] if usual else [])], default=1)):
        advice = f"{waiting} If money is freed or added, {RECONSIDER}."
        return f"{left:,f} is left, too little for an offer.{advice * (state.turned_away > 0)}"
    if campaign.explores_only:
        return f"{left:,f} is left."
    if to_come:
        advice = f"{waiting} To give them their share, {RECONSIDER}. If no more users will come, "
        advice += f"first set the audience to {state.decided}."
        kept = f"{left:,f} is left, and {to_come:,} users of the audience are yet to come."
        return kept + advice * (state.turned_away > 0)
    if state.turned_away:
        return f"{left:,f} is left.{waiting} To spend it on them, {RECONSIDER}."
    return f"{left:,f} is left: no other user was worth an offer."
