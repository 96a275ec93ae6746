"""Give a campaign a file: of users to decide for, or of outcomes."""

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


def outcomes(
    name: Name,
    data: o.Data,
    id: o.RequiredId,
    outcome: o.Outcome,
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
    """Record each user's total outcome, whether or not they got an offer."""
    from idum_service.campaigns.ledger.outcomes import record_table
    from idum_service.campaigns.reporting import watch

    table = o.open_table(data, encoding, id)
    with open_ledger(store) as ledger:
        counts = record_table(ledger, name, table, id, outcome, complete, allow_unmatched)
        watch.look(ledger, name)
        after = ledger.settled(name)
        if json:
            money = after.spend(ledger.clock()).model_dump()
            rest = {"paused": after.state.paused, "blank_rows": table.blank_rows}
            return print_json({**counts, **money, **rest})
        late = f" {counts['unfunded']:,} converted too late for the budget to cover."
        say(
            f"Recorded {counts['recorded']:,} outcomes; {counts['unknown']:,} users are not in the "
            f"campaign.{late * (counts['unfunded'] > 0)}{reading_notes(table)}"
        )
        if counts["withdrawn"]:
            say(
                f"{counts['withdrawn']:,} earlier outcomes were replaced by 0. If this file covers "
                "only part of the window, send each user's total instead."
            )
        return show(ledger, after)
