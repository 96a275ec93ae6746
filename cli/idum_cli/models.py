"""idum models."""

from contextlib import nullcontext
from datetime import datetime
from typing import Annotated, NotRequired, TypedDict

from typer import Option, Typer

from idum.errors import IdumError
from idum_cli import options as o
from idum_cli.output import print_json, print_table, say

models = Typer(
    help="The stored models, and which is current.", no_args_is_help=True, rich_markup_mode=None
)


class ListedModel(TypedDict):
    """A damaged bundle has an `error` in place of the fields of its manifest."""

    version: str
    current: bool
    error: NotRequired[str]
    created: NotRequired[datetime]
    model: NotRequired[str]
    arms: NotRequired[tuple[str, ...]]
    outcome: NotRequired[str]
    rows: NotRequired[int]
    verdict: NotRequired[str]


@models.command("list")
def list_models(store: o.StoreFolder = None, json: o.Json = False) -> None:
    """List the versions, oldest first."""
    from idum.bundle.files import read_manifest

    opened = o.open_store(store)
    rows: list[ListedModel] = []
    for version in opened.versions():
        rows.append({"version": version, "current": version == opened.current()})
        try:
            manifest = read_manifest(opened.root / version)
        except IdumError as error:
            rows[-1]["error"] = str(error)
        else:
            rows[-1] |= {
                "created": manifest.created,
                "model": manifest.model,
                "arms": manifest.arms,
                "outcome": manifest.outcome,
                "rows": manifest.rows,
                "verdict": manifest.validation["verdict"],
            }
    if json:
        return print_json(rows)
    if not rows:
        return say(f"There is no model in {opened.root}. Make one with `idum train`.")
    return print_table(["Version", "Model", "Outcome", "Arms", "Verdict"], map(_cells, rows))


def _cells(row: ListedModel) -> list[str]:
    version = row["version"] + " (current)" * row["current"]
    if "error" in row:
        return [version, "", "", "", row["error"]]
    return [version, row["model"], row["outcome"], ", ".join(row["arms"]), row["verdict"]]


@models.command()
def promote(
    version: str,
    force: Annotated[
        bool,
        Option(
            "--force", help="Even if it is shown to be worse, or today's callers could not use it."
        ),
    ] = False,
    store: o.StoreFolder = None,
) -> None:
    """Make a version current. A running service changes to it within a few seconds."""
    from idum.allocation.permission import cautions
    from idum.tables.campaign_logs import History
    from idum_cli.retraining import history_reader
    from idum_training.retraining import promotion

    opened = o.open_store(store)
    with (
        nullcontext(History)
        if force
        else history_reader(opened, promotion.LATEST_CAMPAIGNS) as read
    ):
        comparison = promotion.promote(opened, version, read, force)
    say(f"{version} is current.")
    if comparison:
        say(promotion.in_words(comparison))
    manifest = opened.open(version).manifest
    for caution in cautions(manifest, manifest.validation["arms"]):
        say(f"{caution} `idum models rollback` undoes this.")


@models.command()
def rollback(store: o.StoreFolder = None) -> None:
    """Undo the last promotion."""
    say(f"{o.open_store(store).rollback()} is current.")
