"""Keep one campaign from being started twice, in two databases.

The default database is a file in the current folder, so a command that is run from another folder
finds none of the campaigns. The model store is what the two folders share, so it keeps a list of
where campaigns on its models were started.
"""

from contextlib import suppress
from decimal import Decimal, InvalidOperation
from pathlib import Path

import msgspec
import sqlalchemy as sa

from idum.bundle.files import MANIFEST
from idum.errors import Conflict, quoted
from idum.settings import Settings
from idum_service.campaigns.campaign import Campaign
from idum_service.database.connection import Database
from idum_service.database.engines import sqlite_file
from idum_service.database.tables import campaigns

STARTED = ".campaigns.jsonl"


class Started(msgspec.Struct):
    store: str
    """The store's own path. In a copy of the store, made for a fresh start, it no longer fits."""
    file: str | None
    """The database's file. None for PostgreSQL."""
    campaign: str
    budget: Decimal


def is_default(settings: Settings) -> bool:
    return "database_url" not in settings.model_fields_set


def no_campaigns_yet(settings: Settings, database: Database) -> str | None:
    """A warning, if this is the default database and it is empty."""
    with database.reading() as connection:
        if not is_default(settings) or connection.scalar(sa.select(campaigns.c.id).limit(1)):
            return None
    return (
        f"The database {sqlite_file(settings.database_url)} is new, and has no campaigns yet. It "
        "knows nothing of what any other has spent. If you meant another, set IDUM_DATABASE_URL."
    )


def check_folder(settings: Settings, name: str) -> None:
    """Refuse a first campaign here, if the model store lies beside a database that has some."""
    ours = sqlite_file(settings.database_url)
    if not (ours and is_default(settings)):
        return
    theirs = settings.store.resolve().parent / ours.name
    names = [] if theirs.resolve() == ours.resolve() else _campaigns_in(theirs)
    if names and name not in (own := _campaigns_in(ours)) and (name in names or not own):
        raise _elsewhere(f"The campaigns on this model store are in {theirs}", ours)


def check_not_started(settings: Settings, name: str, budget: str) -> None:
    """Refuse a campaign that was started on this store, with this budget, in another database."""
    ours = sqlite_file(settings.database_url)
    store = settings.store.resolve()
    if not (ours and is_default(settings) and (store / STARTED).is_file()):
        return
    for line in (store / STARTED).read_bytes().splitlines():
        with suppress(msgspec.DecodeError, InvalidOperation):  # A cut line, or no budget.
            other = msgspec.json.decode(line, type=Started)
            same = (other.store, other.campaign) == (str(store), name)
            same = same and other.budget == Decimal(budget)
            gone = other.file is not None and not Path(other.file).exists()
            if same and not gone and other.file != str(ours.resolve()):
                where = other.file or "a PostgreSQL database"
                raise _elsewhere(f"The campaign {quoted(name)} was started in {where}", ours)


def note_started(settings: Settings, campaign: Campaign) -> None:
    store = settings.store.resolve()
    file = sqlite_file(settings.database_url)
    if (store / MANIFEST).exists():  # A single bundle is never changed.
        return
    budget = campaign.terms.budget
    started = Started(str(store), str(file.resolve()) if file else None, campaign.name, budget)
    # A store may be read-only, as on a replica.
    with suppress(OSError):
        store.mkdir(exist_ok=True)  # A campaign with no model may be the first to use it.
        with (store / STARTED).open("ab") as lines:
            lines.write(msgspec.json.encode(started) + b"\n")


def _campaigns_in(file: Path) -> list[str]:
    """The database may be another release's, so it is neither made nor migrated."""
    if not file.is_file():
        return []
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(file)), poolclass=sa.NullPool)
    with suppress(sa.exc.DatabaseError), engine.connect() as connection:
        return list(connection.scalars(sa.select(campaigns.c.name)))
    return []


def _elsewhere(fact: str, ours: Path) -> Conflict:
    return Conflict(
        f"{fact}. This folder's database, {ours}, is a new one that knows nothing of what was "
        "spent there, so a budget could be spent twice. Set IDUM_DATABASE_URL to the one you mean."
    )
