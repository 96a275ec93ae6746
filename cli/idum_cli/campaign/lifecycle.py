"""Create a campaign, and change it."""

from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from idum.errors import NotFound
from idum_cli import options as o
from idum_cli.campaign import terms
from idum_cli.campaign.common import Name, open_ledger, print_statuses, show, status_of, warn
from idum_cli.output import print_json, say


def set_terms(
    context: Context,
    name: Name,
    terms_file: o.TermsFile = None,
    offer: o.Offers = None,
    budget: o.Budget = None,
    audience: terms.Audience = None,
    holdout: terms.Holdout = None,
    explore: terms.Explore = None,
    explore_budget: terms.ExploreBudget = None,
    value: o.Value = None,
    lower_is_better: terms.LowerIsBetter = None,
    starts: terms.Time = None,
    ends: terms.Time = None,
    outcome_window: terms.OutcomeWindow = None,
    cooldown: terms.Cooldown = None,
    pause_on_ood: terms.PauseOnOod = None,
    pause_on_harm: terms.PauseOnHarm = None,
    force: Annotated[
        bool,
        Option("--force", help="With update: shorten the window of earlier reservations too."),
    ] = False,
    store: o.StoreFolder = None,
    json: o.Json = False,
) -> None:
    """`create` and `update`, which take the same terms."""
    given = terms.given_terms(context)
    if context.info_name == "create":
        _create(name, given, store, json)
    else:
        _update(name, given, force, store, json)


def _create(name: str, given: dict[str, Any], store: Path | None, json: bool) -> None:
    from idum.settings import settings
    from idum_service.campaigns import lifecycle, locations

    chosen = settings(store=store)
    locations.check_folder(chosen, name)
    locations.check_not_started(chosen, name, str(given.get("budget")))
    with open_ledger(store, may_create=True) as ledger:
        warning = locations.no_campaigns_yet(chosen, ledger.database)
        campaign = lifecycle.create(ledger, o.open_store(store), name, given).campaign
        locations.note_started(chosen, campaign)
        if warning:
            warn(warning)
        show(ledger, campaign, json, new_database=warning is not None)


def _update(name: str, given: dict[str, Any], force: bool, store: Path | None, json: bool) -> None:
    from idum_service.campaigns.lifecycle import update

    with open_ledger(store) as ledger:
        saved = update(ledger, o.open_store(store), name, given, force)
        if not json:
            for term, change in saved.changed.items():
                say(f"{term} went from {change['from']} to {change['to']}.")
        show(ledger, saved.campaign, json, changed=saved.changed)


def list_campaigns(json: o.Json = False) -> None:
    """Show every campaign."""
    statuses = []
    try:
        with open_ledger() as ledger:
            statuses = [status_of(ledger, campaign) for campaign in ledger.all()]
    except NotFound as no_database:
        warn(str(no_database))
    if json:
        return print_json([status.model_dump() for status in statuses])
    return print_statuses(statuses)


def status(name: Name, json: o.Json = False) -> None:
    """Show what a campaign has paid, reserved and issued."""
    with open_ledger() as ledger:
        show(ledger, ledger.settled(name), json)


def pause(name: Name, json: o.Json = False) -> None:
    """Turn new users away until it is resumed."""
    from idum_service.campaigns.lifecycle import set_paused

    with open_ledger() as ledger:
        show(ledger, set_paused(ledger, name, True), json)


def resume(name: Name, json: o.Json = False) -> None:
    """Decide for new users again."""
    from idum_service.campaigns.lifecycle import set_paused

    with open_ledger() as ledger:
        show(ledger, set_paused(ledger, name, False), json)


def move(
    name: Name,
    version: o.Version = None,
    force: o.Force = False,
    store: o.StoreFolder = None,
    json: o.Json = False,
) -> None:
    """Decide from now on with the current model, or with --version."""
    from idum_service.campaigns.lifecycle import move

    with open_ledger(store) as ledger:
        show(ledger, move(ledger, o.open_store(store), name, version, force), json)
