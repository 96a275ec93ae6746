"""Create a campaign, and change it."""

from typing import Annotated, Any

from typer import Option

from idum_cli import options as o
from idum_cli.campaign.common import Name, open_ledger, show

Time = Annotated[str | None, Option(metavar="TIME", help="Such as 2025-03-01T09:00+01:00.")]


def create(
    name: Name,
    offer: o.Offers = None,
    budget: o.Budget = None,
    audience: Annotated[
        int | None, Option(metavar="N", help="How many users are expected in all.")
    ] = None,
    holdout: Annotated[
        float | None, Option(help="The share who get nothing, to measure against. [0.1]")
    ] = None,
    explore: Annotated[
        float | None, Option(help="The share who get an arm at random. [0.05]")
    ] = None,
    explore_budget: Annotated[
        float | None, Option(help="The share of the budget for that. [0.1]")
    ] = None,
    value: o.Value = None,
    starts: Time = None,
    ends: Time = None,
    outcome_window: Annotated[
        str | None, Option(metavar="TIME", help="Seconds, or such as P7D. [P7D]")
    ] = None,
    pause_on_ood: Annotated[
        bool | None, Option(help="Pause when most users are out of distribution. [on]")
    ] = None,
    store: o.StoreFolder = None,
    json: o.Json = False,
) -> None:
    """Create a campaign on the current model, or change the terms that are given."""
    from idum_service.campaigns.managing import put

    window: Any = (
        float(outcome_window)
        if outcome_window and outcome_window.replace(".", "", 1).isdecimal()
        else outcome_window
    )
    given = {
        "offers": o.rule(offer, None, None, None)["offers"],
        "budget": budget,
        "audience": audience,
        "holdout": holdout,
        "explore": explore,
        "explore_budget": explore_budget,
        "value": value,
        "starts": starts,
        "ends": ends,
        "outcome_window": window,
        "pause_on_ood": pause_on_ood,
    }
    with open_ledger() as ledger:
        show(
            ledger,
            put(
                ledger, o.open_store(store), name, {k: v for k, v in given.items() if v is not None}
            ),
            json,
        )


def list_campaigns(json: o.Json = False) -> None:
    """Show every campaign."""
    with open_ledger() as ledger:
        show(ledger, ledger.all(), json)


def status(name: Name, json: o.Json = False) -> None:
    """Show what a campaign has spent and issued."""
    with open_ledger() as ledger:
        show(ledger, ledger.settled(name), json)


def pause(name: Name, json: o.Json = False) -> None:
    """Turn new users away until it is resumed."""
    from idum_service.campaigns.managing import set_paused

    with open_ledger() as ledger:
        show(ledger, set_paused(ledger, name, True), json)


def resume(name: Name, json: o.Json = False) -> None:
    """Decide for new users again."""
    from idum_service.campaigns.managing import set_paused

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
    from idum_service.campaigns.managing import move

    with open_ledger() as ledger:
        show(ledger, move(ledger, o.open_store(store), name, version, force), json)
