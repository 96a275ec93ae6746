"""What a campaign earned, and the log that it leaves."""

from typing import Annotated

from typer import Option

from idum_cli import options as o
from idum_cli.campaign.common import Name, open_ledger
from idum_cli.output import print_json, print_table, say


def readout(
    name: Name, page: o.Page = None, store: o.StoreFolder = None, json: o.Json = False
) -> None:
    """Show what the campaign earned, against its hold-out."""
    from idum_service.campaigns.reporting import readout, readout_views

    with open_ledger(store) as ledger:
        result = readout.readout(ledger, name)
    if page:
        o.write_page(page, readout_views.page(result))
    if json:
        return print_json(result.model_dump())
    say(
        result.detail
        + f" Provisional: {result.open_windows:,} outcome windows are open." * result.provisional
        + " The intervals are wide enough to read every day." * result.sequential
    )
    print_table(["", "Estimate (95% interval)"], readout_views.figures(result).items())
    say()
    header, *rows = readout_views.offer_rows(result)
    return print_table(header, rows)


def export(
    name: Name,
    out: o.Out,
    everything: Annotated[
        bool, Option("--all", help="Also open outcome windows, and deleted users.")
    ] = False,
    store: o.StoreFolder = None,
) -> None:
    """Write the decisions whose outcome window has closed, as a log to train on."""
    from idum.tables import write_table
    from idum_service.campaigns.reporting.export import Export

    with open_ledger(store) as ledger:
        log = Export.of(ledger, o.open_store(store), name, everything)
        rows = write_table(log.batches(), out)
    left_out = log.campaign.state.decided - rows
    say(
        f"Wrote {rows:,} decisions to {out}."
        + f" {left_out:,} are left out: their outcome is not final, or the user was deleted."
        * (left_out > 0)
    )
    if rows and not everything:
        for line in log.next_steps(out):
            say(line)
