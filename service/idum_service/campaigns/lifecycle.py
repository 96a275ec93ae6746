"""Create a campaign and change it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypedDict

from msgspec.structs import asdict

from idum.bundle.arms import find_arm
from idum.bundle.files import MANIFEST, Bundle
from idum.bundle.manifest import Manifest
from idum.bundle.store import Store, check_compatible
from idum.errors import Conflict, IdumError, listed, quoted
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.ledger.limit_use import change_limits
from idum_service.campaigns.ledger.order_totals import recount
from idum_service.campaigns.ledger.reservations import change_window
from idum_service.campaigns.ledger.storage import Ledger, row_of
from idum_service.campaigns.policy.adoption import adopt_model
from idum_service.campaigns.policy.offer_names import named
from idum_service.campaigns.reporting.watch import pause_if_alarmed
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


def has_model(store: Store) -> bool:
    """The store may be a folder of bundles, or one bundle."""
    return bool(store.versions()) or (store.root / MANIFEST).exists()


def create(ledger: Ledger, store: Store, name: str, given: Mapping[str, Any]) -> Saved:
    """Start a campaign on the current model, or on none. A name that is taken is refused."""
    if not NAME.fullmatch(name):
        raise IdumError(
            "A campaign's name is 1 to 64 letters, digits, spaces, dots and dashes; "
            f"got {quoted(name)}."
        )
    if name not in ledger.names():
        bundle = _first_model(ledger, store)
        new = Campaign(0, name, "", _terms(bundle, given), 0, State(ledger.clock()))
        adopt_model(new, bundle)
        _learn_timing(new, ledger)
        insert = ledger.database.insert_new(campaigns).returning(campaigns.c.id)
        with ledger.database.writing() as connection:
            new.id = connection.scalar(insert, {"name": name, **asdict(row_of(new))}) or 0
        if new.id:
            return Saved(new, True, {})
    raise NameTaken(
        f"There is a campaign {quoted(name)} already, and it was left as it is. Change its terms "
        "with `campaign update`, or give the new one another name."
    )


def _learn_timing(new: Campaign, ledger: Ledger) -> None:
    """Customers take about as long to redeem as they did in the last campaign of the kind."""
    if not new.state.liability.coupons:
        return
    window = new.terms.outcome_window
    alike = [c for c in ledger.all() if c.terms.outcome_window == window and c.state.redeemed]
    if last := max(alike, key=lambda campaign: campaign.id, default=None):
        timing = last.state.liability.timing(ledger.clock(), window.total_seconds())
        new.state.liability.earlier = timing


def _first_model(ledger: Ledger, store: Store) -> Bundle | None:
    """None if there has never been one. If earlier campaigns had one, this is the wrong store."""
    if has_model(store):
        return store.open()
    if earlier := [campaign.name for campaign in ledger.all() if campaign.model]:
        raise IdumError(
            f"There is no model in {quoted(store.root)}, though the campaign {quoted(earlier[0])} "
            "had one. Name its folder with --store. To start from nothing, use another database."
        )
    return None


def update(
    ledger: Ledger, store: Store, name: str, given: Mapping[str, Any], force: bool = False
) -> Saved:
    """The terms that are given replace the old ones.

    `force` applies a shorter outcome window to the reservations already made.
    """
    with ledger.locked(name) as (connection, campaign):
        bundle = store.open(campaign.model) if campaign.model else None
        old = campaign.terms
        campaign.terms = new = _terms(bundle, {**dict(old), **given})
        now = ledger.clock()
        if new.offers != old.offers and campaign.state.decided:
            raise Conflict(
                "offers cannot change once users have been decided. Start another campaign."
            )
        change_limits(ledger, connection, campaign, old, now)
        change_window(connection, campaign, old.outcome_window.total_seconds(), now, force)
        recount(ledger, connection, campaign, old.outcome_window.total_seconds())
        _check_change(old, campaign, now)
        campaign.state.unfunded = max(0, campaign.spent - campaign.budget)
        if _premises(new) != _premises(old):
            adopt_model(campaign, bundle)
    before, after = _as_shown(old), _as_shown(new)
    changed: dict[str, Change] = {
        term: {"from": before[term], "to": after[term]}
        for term in after
        if before[term] != after[term]
    }
    return Saved(campaign, False, changed)


def _premises(terms: Terms) -> tuple[object, ...]:
    """The terms that users' gains and demand depend on."""
    return terms.offers, terms.value, terms.lower_is_better, terms.uniform is None, terms.min_return


def _as_shown(terms: Terms) -> Mapping[str, object]:
    spans = {"outcome_window": terms.outcome_window, "cooldown": terms.cooldown}
    return terms.model_dump() | {
        term: None if span is None else span.total_seconds() for term, span in spans.items()
    }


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


def _terms(bundle: Bundle | None, given: Mapping[str, Any]) -> Terms:
    """With the offers under the model's names, cheapest first."""
    terms = Terms.checked(given)
    manifest = bundle.manifest if bundle else None
    _check_outcome(manifest, terms)
    offers = named(terms.offers, manifest)
    # A limit may name its offer as the terms do.
    limits = tuple(
        limit.model_copy(update={"offer": next(iter(named({limit.offer: offer}, manifest)))})
        if limit.offer and (offer := terms.offers.get(limit.offer))
        else limit
        for limit in terms.limits
    )
    terms = terms.model_copy(update={"offers": offers, "limits": limits})
    terms.scopes(offers)
    return terms


def _check_outcome(manifest: Manifest | None, terms: Terms) -> None:
    """The terms must suit the model's outcome."""
    outcome = quoted(manifest.outcome) if manifest else "its outcome"
    lower_is_better = manifest.lower_is_better if manifest else terms.lower_is_better
    if terms.lower_is_better not in (None, lower_is_better):
        raise IdumError(
            f"The model is to {'lower' if lower_is_better else 'raise'} {outcome}, and the "
            "campaign's lower_is_better says the opposite."
        )
    if lower_is_better and terms.charged("on_conversion"):
        raise IdumError(
            f"An offer cannot be charged on conversion here: {outcome} is "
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


def set_paused(ledger: Ledger, name: str, paused: bool) -> Campaign:
    with ledger.locked(name) as (connection, campaign):
        if paused:
            campaign.pause(ledger.clock(), "by_request")
        else:
            campaign.resume(ledger.clock())
            pause_if_alarmed(connection, campaign, ledger.clock())
    return campaign


def move(
    ledger: Ledger, store: Store, name: str, version: str | None, force: bool = False
) -> Campaign:
    """Decide from now on with another model: `version`, or the current one."""
    bundle = store.open(version)
    with ledger.locked(name) as (_, campaign):
        unseen = campaign.state.facts.unseen if campaign.state.facts else ()
        known = [offer for offer in campaign.terms.offers if offer not in unseen]
        if missing := [offer for offer in known if find_arm(bundle.manifest, offer) is None]:
            raise Conflict(
                f"Model {bundle.manifest.version} has no arm {listed(missing)}, "
                "which the campaign offers."
            )
        _check_outcome(bundle.manifest, campaign.terms)
        _check_same_outcome(campaign, bundle)
        if campaign.model and not force:
            check_compatible(store.open(campaign.model).manifest, bundle.manifest, arms=())
        adopt_model(campaign, bundle)
    return campaign


def _check_same_outcome(campaign: Campaign, bundle: Bundle) -> None:
    old = campaign.state.facts
    new = bundle.manifest
    alike = old is None or (
        old.kind in (None, new.outcome_kind) and old.lower_is_better == new.lower_is_better
    )
    if campaign.state.decided and not alike:
        raise Conflict(
            f"Model {new.version} has another kind of outcome, or wants it moved the other way. "
            "One readout cannot mix the two, so start another campaign."
        )
