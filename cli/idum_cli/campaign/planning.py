"""What a campaign would buy, before it is created."""

from typing import Annotated

from typer import Option

from idum_cli import options as o
from idum_cli.output import print_json, print_table, say

Audience = Annotated[int, Option(metavar="N", help="How many users are expected in all.")]
Share = Annotated[float | None, Option(metavar="SHARE", help="As in `campaign create`.")]


def plan(
    offer: Annotated[list[str], Option(metavar="ARM=COST", help="Repeat for each arm.")],
    audience: Audience,
    budget: o.Budget = None,
    value: o.Value = None,
    holdout: Share = None,
    explore: Share = None,
    explore_budget: Share = None,
    page: o.Page = None,
    version: o.Version = None,
    store: o.StoreFolder = None,
    json: o.Json = False,
) -> None:
    """Show what a campaign would do with each budget, which is best, and what to hold out."""
    from idum_service.campaigns.reporting import plan_views
    from idum_service.campaigns.reporting.plan import plan

    shares = {"holdout": holdout, "explore": explore, "explore_budget": explore_budget}
    result = plan(
        o.open_store(store).open(version),
        o.rule(offer, None, None, None)["offers"],
        audience,
        budget,
        value,
        **{name: share for name, share in shares.items() if share is not None},
    )
    if page:
        o.write_page(page, plan_views.page(result))
    if json:
        return print_json(result)
    header, *rows = plan_views.rows(result)
    print_table(header, rows)
    for note in result["notes"]:
        say(note)
    return None
