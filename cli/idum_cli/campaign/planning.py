"""What a campaign would buy, before it is created."""

from typing import Annotated

from typer import Option

from idum_cli import options as o
from idum_cli.output import print_json, print_table

Audience = Annotated[int, Option(metavar="N", help="How many users are expected in all.")]


def plan(
    offer: Annotated[list[str], Option(metavar="ARM=COST", help="Repeat for each arm.")],
    audience: Audience,
    budget: o.Budget = None,
    value: o.Value = None,
    page: o.Page = None,
    version: o.Version = None,
    store: o.StoreFolder = None,
    json: o.Json = False,
) -> None:
    """Show what each budget would buy, where profit peaks, and how many users to hold out."""
    from idum_service.campaigns import planning

    result = planning.plan(
        o.open_store(store).open(version),
        o.rule(offer, None, None, None)["offers"],
        audience,
        budget,
        value,
    )
    if page:
        o.write_page(page, planning.page(result))
    if json:
        return print_json(result)
    header, *rows = planning.rows(result)
    return print_table(header, rows)
