"""What the campaign commands share."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from idum.errors import NotFound
from idum_cli.options import open_store
from idum_cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from idum_service.campaigns.campaign import Campaign
    from idum_service.campaigns.ledger.storage import Ledger
    from idum_service.campaigns.reporting.status import CampaignStatus, LimitStatus

COLUMNS = (
    "Campaign",
    "Status",
    "Spent",
    "Paid",
    "Reserved",
    "Overspent",
    "Decided",
    "Issued",
    "Model",
)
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
def telling_of_new_database() -> Iterator[None]:
    """Warn if the block makes the database, since the user may be in the wrong folder."""
    from idum.settings import settings
    from idum_service.database.engines import sqlite_file

    file = sqlite_file(settings().database_url)
    is_new = file is not None and not file.exists()
    yield
    if is_new:
        warn(f"The database {file} is new. If you meant another, set IDUM_DATABASE_URL.")


@contextmanager
def open_ledger(store: Path | None = None, may_create: bool = False) -> Iterator[Ledger]:
    from idum.settings import settings
    from idum_service.campaigns.ledger.storage import Ledger
    from idum_service.database.connection import Database

    if not may_create:
        check_database_exists()
    with closing(Database(settings().database_url)) as database:
        yield Ledger(database, store=open_store(store))


def warn(text: str) -> None:
    """On standard error, so that it is seen beside `--json` too."""
    with redirect_stdout(sys.stderr):
        say(text)


def status_of(ledger: Ledger, campaign: Campaign) -> CampaignStatus:
    from idum_service.campaigns.reporting.status import CampaignStatus

    return CampaignStatus.of(campaign, ledger.clock())


def show(ledger: Ledger, campaign: Campaign, json: bool = False, **more: object) -> None:
    """Print the campaign's status. The JSON has the `more` fields too."""
    status = status_of(ledger, campaign)
    if json:
        return print_json(status.model_dump() | more)
    print_statuses([status])
    if status.limits:
        print_table(["Limit", "Used", "Expected", "Remaining"], map(_limit_row, status.limits))
    for note in status.notes:
        say(note)
    return None


def print_statuses(statuses: Sequence[CampaignStatus]) -> None:
    print_table(COLUMNS, map(_row, statuses))


def _row(status: CampaignStatus) -> list[str]:
    paused = f" ({status.paused})" if status.paused else ""
    return [
        status.name,
        f"{status.status}{paused}{', explores only' * status.explores_only}",
        f"{status.spent:,f} of {status.budget:,f}",
        f"{status.paid:,f}",
        f"{status.reserved:,f}",
        f"{status.overspent:,f}",
        f"{status.decided:,}",
        ", ".join(f"{offer} {count:,}" for offer, count in status.issued.items()),
        status.model or "none",
    ]


def _limit_row(limit: LimitStatus) -> list[str]:
    scope = limit.model_dump_json(include={"where", "offer", "per"})
    most = f"{limit.count:,} offers" if limit.budget is None else f"{limit.budget:,f}"
    figures = f"{limit.used:,f} of {most}", f"{limit.expected:,.2f}", f"{limit.remaining:,f}"
    return ["all" if scope == "{}" else scope, *figures]
