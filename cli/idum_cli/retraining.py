"""idum retrain. It hands the service's campaigns to training, since neither imports the other."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from idum_cli import options as o
from idum_cli.output import print_json, print_table, progress, say

if TYPE_CHECKING:
    from idum.bundle.store import Store
    from idum.settings import Device
    from idum.tables import Source, Table
    from idum.tables.campaign_logs import History
    from idum_training.retraining.weekly import Retrained


def retrain(
    logs: Annotated[
        list[Path] | None,
        Option(
            "--log",
            metavar="FILE",
            help="Learn from these files, oldest first, in place of those on record.",
        ),
    ] = None,
    store: o.StoreFolder = None,
    device: o.Device = None,
    encoding: o.Encoding = None,
    json: o.Json = False,
) -> None:
    """Learn from the current model's logs and from every campaign. Promote unless it is worse."""
    tables = [o.open_table(path, encoding) if encoding else path for path in logs or ()]
    with progress() as step:
        result = retrain_store(store, tables, device, step)
    if json:
        return print_json(result)
    from idum_cli.figures import print_findings

    if result["version"]:
        print_findings(result)
        rows = [[log["name"], f"{log['rows']:,}", f"{log['weight']:.0%}"] for log in result["logs"]]
        print_table(["Learnt from", "Rows", "Weight"], rows)
        say(f"The new model's verdict is {result['verdict']}.")
        say()
    for name, why in result["left_out"].items():
        say(f"Campaign {name} was left out. {why}")
    return say(result["detail"])


def retrain_store(
    store: Path | None = None,
    logs: Sequence[Source | Table] = (),
    device: Device | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Retrained:
    """`idum retrain` as a Python call, with the same settings and the result of `--json`."""
    from idum_training.retraining import weekly

    with history_reader(o.open_store(store)) as read:
        return weekly.retrain(read, logs=logs, store=store, device=device, progress=progress)


@contextmanager
def history_reader(store: Store, latest: int | None = None) -> Iterator[Callable[[], History]]:
    """What reads the store's campaigns. Where there is no database, none is made."""
    from idum.tables.campaign_logs import History
    from idum_service.campaigns.ledger.storage import Ledger
    from idum_service.campaigns.reporting.history import read_history
    from idum_service.database.connection import Database

    if (url := _database_of(store)) is None:
        yield History
        return
    with closing(Database(url)) as database:
        yield partial(read_history, Ledger(database, store=store), store, latest)


def _database_of(store: Store) -> str | None:
    """The URL of the database that has the store's campaigns. None if there is none yet.

    Unless one is set, it is the file in which they were started, whatever the current folder.
    """
    import msgspec

    from idum.errors import Conflict
    from idum.settings import settings
    from idum_service.campaigns.locations import STARTED, Started, is_default
    from idum_service.database.engines import sqlite_file

    configured = settings()
    here = sqlite_file(configured.database_url)
    if here is None or not is_default(configured):
        return configured.database_url if here is None or here.exists() else None
    root = store.root.resolve()
    places = []
    for line in (root / STARTED).read_bytes().splitlines() if (root / STARTED).is_file() else ():
        with suppress(msgspec.DecodeError):  # A cut line.
            started = msgspec.json.decode(line, type=Started)
            places += [started.file] * (started.store == str(root))
    files = [
        Path(place) for place in reversed(places) if place and str(here.resolve()) not in places
    ]
    found = next((file for file in (*files, here, root.parent / here.name) if file.exists()), None)
    if found is None and None in places:
        raise Conflict("This store's campaigns are in PostgreSQL. Set IDUM_DATABASE_URL to it.")
    return None if found is None else f"sqlite:///{found}"
