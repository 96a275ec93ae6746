"""idum campaign outcomes: users' totals, or a table of orders."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from idum.errors import IdumError
from idum_cli import options as o
from idum_cli.campaign.common import AllowUnmatched, Name, open_ledger, show
from idum_cli.output import print_json, reading_notes, say

if TYPE_CHECKING:
    from idum_service.campaigns.ledger.recording import Recorded

ORDERS = (
    "Orders: {used:,} used, {repeated:,} repeated, {corrected:,} corrected, {before:,} before the "
    "decision, {after:,} after the window, {unknown:,} of other users, {no_id:,} with no id."
)


def outcomes(
    name: Name,
    data: o.Data,
    id: o.RequiredId,
    outcome: o.Outcome,
    time: Annotated[
        str | None, o.column("The rows are orders, at these times: count those in each window.")
    ] = None,
    cost: Annotated[str | None, o.column("The discount that was really paid.")] = None,
    timezone: Annotated[
        str | None, Option(metavar="ZONE", help="Of times with no zone: Europe/Berlin. [UTC]")
    ] = None,
    complete: Annotated[
        bool,
        Option(
            "--complete",
            help="Every conversion in a closed window is now in: free the rest. With no offer "
            "charged on conversion, the outcomes are final for `retrain`.",
        ),
    ] = False,
    allow_unmatched: AllowUnmatched = False,
    store: o.StoreFolder = None,
    encoding: o.Encoding = None,
    json: o.Json = False,
) -> None:
    """Record each user's total outcome, or their orders, whether or not they got an offer."""
    from idum_service.campaigns.ledger import orders
    from idum_service.campaigns.ledger.outcomes import record_table
    from idum_service.campaigns.ledger.recording import CHUNK_USERS
    from idum_service.campaigns.reporting import watch

    if timezone and time is None:
        raise IdumError("--timezone is for orders. Name the column of their times with --time.")
    table = o.open_table(data, encoding, id)
    flags = {"complete": complete, "allow_unmatched": allow_unmatched}
    with open_ledger(store) as ledger:
        if time is None:
            counts, lines = record_table(ledger, name, table, id, outcome, cost, **flags), []
        else:
            cells = orders.cells_of(table, id, outcome, time, cost)
            sent = orders.record(
                ledger, name, cells, zone=timezone, chunk_users=CHUNK_USERS, **flags
            )
            counts, lines = sent, [ORDERS.format(**sent["orders"]), *sent["notes"]]
        watch.look(ledger, name)
        after = ledger.settled(name)
        if json:
            money = after.spend(ledger.clock()).model_dump()
            rest = {"paused": after.state.paused, "blank_rows": table.blank_rows}
            return print_json({"cost_without_offer": 0, **counts, **money, **rest})
        _say_counts(counts, reading_notes(table), totals=time is None)
        for line in lines:
            say(line)
        return show(ledger, after)


def _say_counts(counts: Recorded, reading: str, totals: bool) -> None:
    late = f" {counts['unfunded']:,} converted too late for the budget to cover."
    say(
        f"Recorded {counts['recorded']:,} outcomes; {counts['unknown']:,} users are not in the "
        f"campaign.{late * (counts['unfunded'] > 0)}{reading}"
    )
    if counts["withdrawn"]:
        cure = " If this file covers only part of the window, send each user's total instead."
        say(f"{counts['withdrawn']:,} earlier outcomes were replaced by 0.{cure * totals}")
    if strays := counts.get("cost_without_offer"):
        say(
            f"{strays:,} users who got no offer have a cost, which was not stored. If the column "
            "holds other promotions' discounts too, recipients' costs are overstated."
        )
