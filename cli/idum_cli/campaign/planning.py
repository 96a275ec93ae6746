"""What a campaign would buy, before it is created."""

from typing import Annotated

from typer import Context, Option

from idum_cli import options as o
from idum_cli.campaign import terms
from idum_cli.output import print_json, print_table, say


def plan(
    context: Context,
    offer: Annotated[list[str], Option(metavar="ARM=COST", help="Repeat for each arm.")],
    audience: terms.RequiredAudience,
    budget: o.Budget = None,
    value: o.Value = None,
    holdout: terms.Holdout = None,
    explore: terms.Explore = None,
    explore_budget: terms.ExploreBudget = None,
    page: o.Page = None,
    version: o.Version = None,
    store: o.StoreFolder = None,
    json: o.Json = False,
) -> None:
    """Show what a campaign would do with each budget, which is best, and what to hold out."""
    from idum_service.campaigns.reporting import plan_views
    from idum_service.campaigns.reporting.plan import plan

    result = plan(o.open_store(store).open(version), **terms.given_terms(context))
    if page:
        o.write_page(page, plan_views.page(result))
    if json:
        return print_json(result)
    header, *rows = plan_views.rows(result)
    print_table(header, rows)
    for note in result["notes"]:
        say(note)
    return None
