"""Give a campaign a file of users to decide for."""

from typing import Annotated

from typer import Option

from idum_cli import options as o
from idum_cli.campaign.common import AllowUnmatched, Name, open_ledger, show, status_of
from idum_cli.output import print_json, progress, reading_notes, say

NOT_STORED = ("excluded", "not_started", "ended", "paused")


def assign(
    name: Name,
    data: o.Data,
    out: o.Out,
    id: o.RequiredId,
    dry_run: Annotated[bool, Option("--dry-run", help="Store nothing and spend nothing.")] = False,
    reconsider: Annotated[
        bool, Option("--reconsider", help="Consider again those turned away for want of money.")
    ] = False,
    allow_unmatched: AllowUnmatched = False,
    store: o.StoreFolder = None,
    encoding: o.Encoding = None,
    json: o.Json = False,
) -> None:
    """Decide for a file of users. If it is cut short, run it again: nobody is paid for twice."""
    from collections import Counter

    import polars as pl

    from idum.tables import check_destination, write_table
    from idum_service.campaigns.assignment.files import FileRun

    check_destination(out, data)
    table = o.open_table(data, encoding, id)
    reasons = Counter[str]()
    totals = Counter[str]()

    def counted(batch: pl.DataFrame) -> pl.DataFrame:
        reasons.update(dict(batch["reason"].value_counts().iter_rows()))
        repeats = batch.filter(~pl.col("new"), ~pl.col("reason").is_in(NOT_STORED))
        totals.update(
            new=int(batch["new"].sum()), repeated=len(repeats), offers=repeats["offer"].count()
        )
        return batch

    with open_ledger(store) as ledger:
        with progress() as step:
            models = o.open_store(store)
            run = FileRun(
                ledger, models, name, table, id, dry_run, reconsider, allow_unmatched, step
            )
            rows = write_table(map(counted, run.batches()), out)
            run.finish()
        after = ledger.settled(name)
        if json:
            return print_json(
                {
                    "rows": rows,
                    "new": totals["new"],
                    "repeated": totals["repeated"],
                    "dry_run": dry_run,
                    "reasons": reasons,
                    "blank_rows": table.blank_rows,
                    "campaign": status_of(ledger, after).model_dump(),
                }
            )
        counts = ", ".join(f"{reason} {users:,}" for reason, users in reasons.most_common())
        say(
            f"Wrote {rows:,} users to {out}: "
            f"{counts}.{' Nothing was stored.' * dry_run}{reading_notes(table)}"
        )
        if totals["repeated"]:
            say(
                f"{totals['new']:,} decisions are new. {totals['repeated']:,} repeat earlier ones, "
                f'{totals["offers"]:,} of them with an offer; their column "new" is false.'
            )
        if after.excluded:
            say(f"{reasons['excluded']:,} of the {after.excluded:,} excluded ids are here.")
        return show(ledger, after)
