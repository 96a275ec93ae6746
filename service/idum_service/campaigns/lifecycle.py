"""Create a campaign and change it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from msgspec.structs import asdict
from typing_extensions import TypedDict

from idum.allocation import Offer, Rule
from idum.bundle.files import Bundle
from idum.bundle.store import Store, check_compatible
from idum.errors import Conflict, IdumError, listed, quoted
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.ledger.reservations import change_window
from idum_service.campaigns.ledger.storage import Ledger, row_of
from idum_service.campaigns.state import State
from idum_service.campaigns.terms import Terms
from idum_service.database.tables import campaigns

NAME = re.compile(r"\w[\w .-]{0,63}")
Change = TypedDict("Change", {"from": Any, "to": Any})


class NameTaken(Conflict):
    """A campaign of that name exists."""


@dataclass(frozen=True)
class Saved:
    """What came of creating or changing a campaign."""

    campaign: Campaign
    created: bool
    changed: dict[str, Change]
    """By the name of each term that was changed."""


def create(ledger: Ledger, store: Store, name: str, given: Mapping[str, Any]) -> Saved:
    """Start a campaign on the current model. A name that is taken is refused."""
    if not NAME.fullmatch(name):
        raise IdumError(
            "A campaign's name is 1 to 64 letters, digits, spaces, dots and dashes; "
            f"got {quoted(name)}."
        )
    if name not in ledger.names():
        bundle = store.open()
        new = Campaign(0, name, "", _terms(bundle, given), 0, State(ledger.clock()))
        new.adopt_model(bundle)
        insert = ledger.database.insert_new(campaigns).returning(campaigns.c.id)
        with ledger.database.writing() as connection:
            new.id = connection.scalar(insert, {"name": name, **asdict(row_of(new))}) or 0
        if new.id:
            return Saved(new, True, {})
    raise NameTaken(
        f"There is a campaign {quoted(name)} already, and it was left as it is. Change its terms "
        "with `campaign update`, or give the new one another name."
    )


def update(
    ledger: Ledger, store: Store, name: str, given: Mapping[str, Any], force: bool = False
) -> Saved:
    """The terms that are given replace the old ones.

    `force` applies a shorter outcome window to the reservations already made.
    """
    with ledger.locked(name) as (connection, campaign):
        bundle = store.open(campaign.model)
        old = campaign.terms
        campaign.terms = new = _terms(bundle, {**dict(old), **given})
        now = ledger.clock()
        change_window(connection, campaign, old.outcome_window.total_seconds(), now, force)
        _check_change(old, campaign, now)
        campaign.state.unfunded = max(0, campaign.spent - campaign.budget)
        if (new.offers, new.value) != (old.offers, old.value):
            campaign.adopt_model(bundle)
    before, after = _as_shown(old), _as_shown(new)
    changed: dict[str, Change] = {
        term: {"from": before[term], "to": after[term]}
        for term in after
        if before[term] != after[term]
    }
    return Saved(campaign, False, changed)


def _as_shown(terms: Terms) -> Mapping[str, object]:
    return terms.model_dump() | {"outcome_window": terms.outcome_window.total_seconds()}


def put(
    ledger: Ledger, store: Store, name: str, given: Mapping[str, Any], force: bool = False
) -> Saved:
    """`create`, or `update` if the name is taken, so that it is safe to send again."""
    names = ledger.names()
    if name not in names:
        if meant := [other for other in names if _is_slip(name, other)]:
            raise Conflict(
                f"There is no campaign {quoted(name)}. Did you mean {quoted(meant[0])}? "
                "To start another by this name, send the header `If-None-Match: *`."
            )
        with suppress(NameTaken):
            return create(ledger, store, name, given)
    return update(ledger, store, name, given, force)


def _is_slip(name: str, other: str) -> bool:
    """They differ only in case and punctuation, or in the order of two neighbouring letters."""
    ours, theirs = (re.sub(r"[ ._-](?!\d)|(?<!\d)[ ._-]", "", n.casefold()) for n in (name, other))
    swaps = (
        ours[:i] + ours[i + 1] + ours[i] + ours[i + 2 :]
        for i in range(len(ours) - 1)
        if ours[i : i + 2].isalpha() and len(ours) > 3
    )
    return ours == theirs or theirs in swaps


def _terms(bundle: Bundle, given: Mapping[str, Any]) -> Terms:
    """With the offers under the model's names, cheapest first."""
    terms = Terms.checked(given)
    offers = Rule(offers=terms.offers, budget=terms.budget).offers_for(bundle.manifest.arms)
    _check_charging(bundle, offers)
    return terms.model_copy(update={"offers": offers})


def _check_charging(bundle: Bundle, offers: Mapping[str, Offer]) -> None:
    if bundle.manifest.lower_is_better and any(offer.deferred for offer in offers.values()):
        raise IdumError(
            f"An offer cannot be charged on conversion here: {quoted(bundle.manifest.outcome)} is "
            "an outcome to be lowered, and does not say who used their offer."
        )


def _check_change(old: Terms, campaign: Campaign, now: float) -> None:
    new = campaign.terms
    if new.holdout != old.holdout:
        raise Conflict(
            f"holdout is {old.holdout:g} and cannot change: that would change who is held out."
        )
    if new.budget < old.budget and new.budget < (spent := campaign.spend(now).spent):
        raise Conflict(
            f"budget cannot go below the {spent:,f} that is paid or reserved. Lower it to that, or "
            "pause the campaign."
        )
    if new.offers != old.offers and campaign.state.decided:
        raise Conflict("offers cannot change once users have been decided. Start another campaign.")


def set_paused(ledger: Ledger, name: str, paused: bool) -> Campaign:
    with ledger.locked(name) as (_, campaign):
        if paused:
            campaign.pause(ledger.clock(), "by_request")
        else:
            campaign.resume(ledger.clock())
    return campaign


def move(
    ledger: Ledger, store: Store, name: str, version: str | None, force: bool = False
) -> Campaign:
    """Decide from now on with another model: `version`, or the current one."""
    bundle = store.open(version)
    with ledger.locked(name) as (_, campaign):
        if missing := [arm for arm in campaign.terms.offers if arm not in bundle.manifest.arms]:
            raise Conflict(
                f"Model {bundle.manifest.version} has no arm {listed(missing)}, "
                "which the campaign offers."
            )
        _check_charging(bundle, campaign.terms.offers)
        _check_same_outcome(campaign, bundle)
        if not force:
            check_compatible(store.open(campaign.model).manifest, bundle.manifest, arms=())
        campaign.adopt_model(bundle)
    return campaign


def _check_same_outcome(campaign: Campaign, bundle: Bundle) -> None:
    old = campaign.state.facts
    new = bundle.manifest
    alike = old is None or (old.kind, old.lower_is_better) == (
        new.outcome_kind,
        new.lower_is_better,
    )
    if campaign.state.decided and not alike:
        raise Conflict(
            f"Model {new.version} has another kind of outcome, or wants it moved the other way. "
            "One readout cannot mix the two, so start another campaign."
        )
