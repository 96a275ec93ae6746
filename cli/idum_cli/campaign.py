"""idum campaign. Each command works on the database, so no service need be running."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from idum_cli import options as o
from idum_cli.output import blank_rows, print_json, print_table, progress, say

if TYPE_CHECKING:
    from idum_service.campaigns.campaign import Campaign
    from idum_service.campaigns.ledger import Ledger

campaign = Typer(
    help="One budget for many calls, and what it earned.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
Name = Annotated[str, Argument(help="The campaign.")]
Audience = Annotated[int, Option(metavar="N", help="How many users are expected in all.")]
Time = Annotated[str | None, Option(metavar="TIME", help="Such as 2025-03-01T09:00+01:00.")]


@contextmanager
def _ledger() -> Iterator["Ledger"]:
    from idum.settings import settings
    from idum_service.campaigns.ledger import Ledger
    from idum_service.database import Database

    with closing(Database(settings().database_url)) as database:
        yield Ledger(database)


def _show(ledger: "Ledger", campaigns: "list[Campaign] | Campaign", json: bool) -> None:
    several = isinstance(campaigns, list)
    statuses = [
        c.status(ledger.clock())
        for c in (campaigns if isinstance(campaigns, list) else [campaigns])
    ]
    if json:
        return print_json(statuses if several else statuses[0])
    rows = [
        [
            s["name"],
            s["status"] + (f" ({s['paused']})" if s["paused"] else ""),
            f"{s['spent']:,f} of {s['budget']:,f}",
            f"{s['decided']:,}",
            ", ".join(f"{arm} {n:,}" for arm, n in s["issued"].items()),
            s["model"],
        ]
        for s in statuses
    ]
    return print_table(["Campaign", "Status", "Spent", "Decided", "Issued", "Model"], rows)


@campaign.command()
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
    with _ledger() as ledger:
        _show(
            ledger,
            put(
                ledger, o.open_store(store), name, {k: v for k, v in given.items() if v is not None}
            ),
            json,
        )


campaign.command()(create)
campaign.command("update", help="Change the terms that are given. The same as create.")(create)


@campaign.command("list")
def list_campaigns(json: o.Json = False) -> None:
    """Show every campaign."""
    with _ledger() as ledger:
        _show(ledger, ledger.all(), json)


@campaign.command()
def status(name: Name, json: o.Json = False) -> None:
    """Show what a campaign has spent and issued."""
    with _ledger() as ledger:
        _show(ledger, ledger.settled(name), json)


@campaign.command()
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

    with _ledger() as ledger:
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
        return _show(ledger, after, False)


@campaign.command()
def pause(name: Name, json: o.Json = False) -> None:
    """Turn new users away until it is resumed."""
    from idum_service.campaigns.managing import set_paused

    with _ledger() as ledger:
        _show(ledger, set_paused(ledger, name, True), json)


@campaign.command()
def resume(name: Name, json: o.Json = False) -> None:
    """Decide for new users again."""
    from idum_service.campaigns.managing import set_paused

    with _ledger() as ledger:
        _show(ledger, set_paused(ledger, name, False), json)


@campaign.command()
def move(
    name: Name,
    version: o.Version = None,
    force: o.Force = False,
    store: o.StoreFolder = None,
    json: o.Json = False,
) -> None:
    """Decide from now on with the current model, or with --version."""
    from idum_service.campaigns.managing import move

    with _ledger() as ledger:
        _show(ledger, move(ledger, o.open_store(store), name, version, force), json)


@campaign.command()
def exclude(
    name: Name,
    data: o.Data,
    id: o.RequiredId,
    remove: Annotated[bool, Option("--remove", help="Take these users off the list.")] = False,
    encoding: o.Encoding = None,
    json: o.Json = False,
) -> None:
    """Add a file's users to those who must get nothing from the campaign."""
    from idum.values import user_ids
    from idum_service.campaigns.managing import set_excluded

    table = o.open_table(data, encoding, id)
    ids = user_ids(table.read()[table.column(id)]).to_list()
    with _ledger() as ledger:
        excluded = set_excluded(ledger, name, ids, not remove).state.excluded
    return (
        print_json({"excluded": excluded})
        if json
        else say(f"{excluded:,} users are excluded.{blank_rows(table)}")
    )


@campaign.command()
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
    with _ledger() as ledger:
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


@campaign.command()
def readout(name: Name, page: o.Page = None, json: o.Json = False) -> None:
    """Show what the campaign earned, against its hold-out."""
    from idum_service.campaigns import readout

    with _ledger() as ledger:
        result = readout.readout(ledger, name)
    if page:
        o.write_page(page, readout.page(result))
    if json:
        return print_json(result)
    say(
        result["detail"]
        + f" Provisional: {result['open_windows']:,} outcome windows are open."
        * result["provisional"]
    )
    return print_table(["", "Estimate (95% interval)"], readout.figures(result).items())


@campaign.command()
def export(
    name: Name,
    out: o.Out,
    everything: Annotated[
        bool, Option("--all", help="Also open outcome windows, and deleted users.")
    ] = False,
    store: o.StoreFolder = None,
) -> None:
    """Write the decisions whose outcome window has closed, as a log to train on."""
    import shlex

    from idum.tables import write_table
    from idum_service.campaigns.export import Export

    with _ledger() as ledger:
        log = Export.of(ledger, o.open_store(store), name, everything)
        rows, manifest = write_table(log.batches(), out), log.manifest
    left_out = log.campaign.state.decided - rows
    say(
        f"Wrote {rows:,} decisions to {out}."
        + f" {left_out:,} are left out: their window is open, or the user was deleted."
        * (left_out > 0)
    )
    if rows and not everything:
        flags = {
            "treatment": manifest.treatment,
            "control": manifest.control,
            "outcome": manifest.outcome,
            "id": log.id_column,
            "propensity": log.propensity_column,
        }
        say(
            shlex.join(
                [
                    "idum",
                    "train",
                    str(out),
                    *(part for flag, text in flags.items() for part in (f"--{flag}", text)),
                ]
            )
        )
