"""What a campaign would buy, before it is created."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from idum_cli import options as o
from idum_cli.campaign import terms
from idum_cli.output import print_json, print_table, say


def plan(
    context: Context,
    terms_file: o.TermsFile = None,
    offer: o.Offers = None,
    audience: terms.Audience = None,
    users: Annotated[
        Path | None,
        Option(metavar="FILE", help="Users like the audience, for rules on their fields."),
    ] = None,
    budget: o.Budget = None,
    value: o.Value = None,
    holdout: terms.Holdout = None,
    explore: terms.Explore = None,
    explore_budget: terms.ExploreBudget = None,
    page: o.Page = None,
    version: o.Version = None,
    store: o.StoreFolder = None,
    encoding: o.Encoding = None,
    json: o.Json = False,
) -> None:
    """Show what a campaign would do with each budget, which is best, and what to hold out."""
    from idum_service.campaigns.reporting import plan_views
    from idum_service.campaigns.reporting.plan import plan

    table = o.open_table(users, encoding) if users else None
    result = plan(o.open_store(store).open(version), terms.given_terms(context), table)
    if page:
        o.write_page(page, plan_views.page(result))
    if json:
        return print_json(result)
    header, *rows = plan_views.rows(result)
    print_table(header, rows)
    for note in result["notes"]:
        say(note)
    return None
