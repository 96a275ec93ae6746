"""Give a campaign a file: of users to decide for, users to exclude, or outcomes."""

from typing import Annotated

from typer import Option

from idum_cli import options as o
from idum_cli.campaign.common import Name, open_ledger, show
from idum_cli.output import blank_rows, print_json, progress, say


def assign(
    name: Name,
    data: o.Data,
    out: o.Out,
    id: o.RequiredId,
    dry_run: Annotated[bool, Option("--dry-run", help="Store nothing and spend nothing.")] = False,
    store: o.StoreFolder = None,
    encoding: o.Encoding = None,
    json: o.Json = False,
) -> None:
    """Decide for a file of users. If it is cut short, run it again: nobody is paid for twice."""
    from collections import Counter

    import polars as pl

    from idum.tables import check_destination, write_table
    from idum_service.campaigns.mailing import assign_table

    check_destination(out, data)
    table, reasons = o.open_table(data, encoding, id), Counter[str]()

    def counted(batch: pl.DataFrame) -> pl.DataFrame:
        reasons.update(dict(batch["reason"].value_counts().iter_rows()))
        return batch

    with open_ledger() as ledger:
        with progress() as step:
            rows = write_table(
                map(
                    counted,
                    assign_table(ledger, o.open_store(store), name, table, id, dry_run, step),
                ),
                out,
            )
        after = ledger.settled(name)
        if json:
            return print_json(
                {
                    "rows": rows,
                    "dry_run": dry_run,
                    "reasons": reasons,
                    "blank_rows": table.blank_rows,
                    "campaign": after.status(ledger.clock()),
                }
            )
        counts = ", ".join(f"{reason} {users:,}" for reason, users in reasons.most_common())
        say(
            f"Wrote {rows:,} users to {out}: "
            f"{counts}.{' Nothing was stored.' * dry_run}{blank_rows(table)}"
        )
        return show(ledger, after, False)


def exclude(
    name: Name,
    data: o.Data,
    id: o.RequiredId,
    remove: Annotated[bool, Option("--remove", help="Take these users off the list.")] = False,
    encoding: o.Encoding = None,
    json: o.Json = False,
) -> None:
    """Add a file's users to those who must get nothing from the campaign."""
    from idum.ids import user_ids
    from idum_service.campaigns.managing import set_excluded

    table = o.open_table(data, encoding, id)
    ids = user_ids(table.read()[table.column(id)]).to_list()
    with open_ledger() as ledger:
        excluded = set_excluded(ledger, name, ids, not remove).state.excluded
    return (
        print_json({"excluded": excluded})
        if json
        else say(f"{excluded:,} users are excluded.{blank_rows(table)}")
    )


def outcomes(
    name: Name,
    data: o.Data,
    id: o.RequiredId,
    outcome: o.Outcome,
    encoding: o.Encoding = None,
    json: o.Json = False,
) -> None:
    """Record each user's total outcome, whether or not they got an offer."""
    from idum_service.campaigns.outcomes import record_table

    table = o.open_table(data, encoding, id)
    with open_ledger() as ledger:
        counts = record_table(ledger, name, table, id, outcome)
    if json:
        return print_json(counts | {"blank_rows": table.blank_rows})
    late = (
        f" {counts['unfunded']:,} converted too late for the budget to cover."
        if counts["unfunded"]
        else ""
    )
    return say(
        f"Recorded {counts['recorded']:,} outcomes; "
        f"{counts['unknown']:,} users are not in the campaign.{late}{blank_rows(table)}"
    )
