"""idum serve and idum features."""

import gc
from contextlib import closing
from typing import Annotated

from typer import Option, Typer

from idum.errors import IdumError, quoted
from idum_cli import options as o
from idum_cli.campaign.common import AllowUnmatched, check_database_exists, telling_of_new_database
from idum_cli.output import print_json, progress, reading_notes, say

features = Typer(help="Users' stored features.", no_args_is_help=True, rich_markup_mode=None)


def serve(
    host: Annotated[
        str, Option(help="Any address but loopback needs IDUM_API_KEYS.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535)] = 8000,
    workers: Annotated[int, Option(min=1, help="Processes that answer requests.")] = 1,
    store: o.StoreFolder = None,
    device: o.Device = None,
) -> None:
    """Serve the current model over HTTP."""
    # Starting makes many objects and little garbage, so collecting only slows it, by a tenth.
    # The app sets its own threshold once it is up.
    gc.set_threshold(1_000_000)
    from idum.settings import settings
    from idum_service.api.server import serve

    serve(settings(store=store, device=device), host, port, workers)


@features.command()
def load(
    file: o.Data,
    id: o.RequiredId,
    allow_unmatched: AllowUnmatched = False,
    encoding: o.Encoding = None,
    json: o.Json = False,
) -> None:
    """Store each user's features, so that requests can name users by id alone."""
    from idum_service.users import load_features

    table = o.open_table(file, encoding, id)
    with telling_of_new_database(), progress() as step:
        loaded = load_features(table, id=id, allow_unmatched=allow_unmatched, progress=step)
    if json:
        return print_json({**vars(loaded), "blank_rows": table.blank_rows})
    for doubt in loaded.doubts:
        say(f"{doubt} A model that needs a number there will not score such users.")
    stale = (
        ""
        if loaded.cache_informed
        else " Redis did not answer, and may give older features until they expire."
    )
    return say(f"Stored the features of {loaded.users:,} users.{reading_notes(table)}{stale}")


@features.command()
def delete(id: str) -> None:
    """Erase a user's features and id: from the store, the cache and every campaign's decisions."""
    from idum.settings import settings
    from idum_service.features.store import FeatureStore

    check_database_exists()
    with closing(FeatureStore(settings())) as store:
        if not store.delete(id):
            raise IdumError(
                f"There is no user {quoted(id)}. If a log has them, `idum retrain` will leave them "
                "out."
            )
    say("The user is erased.")
