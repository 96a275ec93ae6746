"""What the campaign commands share."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from idum.errors import NotFound
from idum_cli.options import open_store
from idum_cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from idum_service.campaigns.campaign import Campaign
    from idum_service.campaigns.ledger import Ledger

Name = Annotated[str, Argument(help="The campaign.")]
AllowUnmatched = Annotated[
    bool, Option("--allow-unmatched", help="Go on, though ids miss as if by mistake.")
]


def check_database_exists() -> None:
    """Only a command that stores something new may make a database."""
    from idum.settings import settings
    from idum_service.database.engines import sqlite_file

    file = sqlite_file(settings().database_url)
    if file and not file.exists():
        raise NotFound(
            f"There is no database {file}, and so no campaign or user. Run this from the folder "
            "that has it, or set IDUM_DATABASE_URL."
        )


@contextmanager
def open_ledger(store: Path | None = None, may_create: bool = False) -> Iterator["Ledger"]:
    from idum.settings import settings
    from idum_service.campaigns.ledger import Ledger
    from idum_service.database.connection import Database

    if not may_create:
        check_database_exists()
    with closing(Database(settings().database_url)) as database:
        yield Ledger(database, store=open_store(store))


def warn(text: str) -> None:
    """On standard error, so that it is seen beside `--json` too."""
    with redirect_stdout(sys.stderr):
        say(text)


def show(ledger: "Ledger", campaign: "Campaign", json: bool, **more: object) -> None:
    status = campaign.status(ledger.clock())
    if json:
        return print_json(status | more)
    print_statuses([status])
    for note in status["notes"]:
        say(note)
    return None


def print_statuses(statuses: Sequence[Mapping[str, Any]]) -> None:
    money = ("paid", "reserved", "overspent")
    rows = [
        [
            s["name"],
            s["status"]
            + (f" ({s['paused']})" if s["paused"] else "")
            + ", explores only" * s["explores_only"],
            f"{s['spent']:,f} of {s['budget']:,f}",
            *(f"{s[figure]:,f}" for figure in money),
            f"{s['decided']:,}",
            ", ".join(f"{arm} {n:,}" for arm, n in s["issued"].items()),
            s["model"],
        ]
        for s in statuses
    ]
    header = ["Campaign", "Status", "Spent", *map(str.title, money), "Decided", "Issued", "Model"]
    print_table(header, rows)
