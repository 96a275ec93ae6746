"""idum campaign exclude, for one campaign, and idum exclude, for all."""

from pathlib import Path
from typing import Annotated

from typer import Option

from idum.errors import quoted
from idum_cli import options as o
from idum_cli.campaign.common import AllowUnmatched, Name, open_ledger, telling_of_new_database
from idum_cli.output import print_json, reading_notes, say

Remove = Annotated[bool, Option("--remove", help="Take these users off the list.")]


def exclude(
    name: Name,
    data: o.Data,
    id: o.RequiredId,
    remove: Remove = False,
    allow_unmatched: AllowUnmatched = False,
    encoding: o.Encoding = None,
    json: o.Json = False,
) -> None:
    """Add a file's users to those who must get nothing from the campaign."""
    _change_list(name, data, id, remove, allow_unmatched, encoding, json)


def exclude_everywhere(
    data: o.Data,
    id: o.RequiredId,
    remove: Remove = False,
    allow_unmatched: AllowUnmatched = False,
    encoding: o.Encoding = None,
    json: o.Json = False,
) -> None:
    """Add a file's users to those who must get nothing from any campaign, present or future."""
    with telling_of_new_database():
        _change_list(None, data, id, remove, allow_unmatched, encoding, json)


def _change_list(
    name: str | None,
    data: Path,
    id: str,
    remove: bool,
    allow_unmatched: bool,
    encoding: str | None,
    json: bool,
) -> None:
    from idum.tables.ids import user_ids
    from idum_service.campaigns.ledger import exclusions

    table = o.open_table(data, encoding, id)
    ids = user_ids(table.read()[table.column(id)]).to_list()
    with open_ledger(may_create=name is None and not remove) as ledger:
        change = exclusions.readmit if remove else exclusions.exclude
        listed = change(ledger, name, ids, allow_unmatched)
    excluded, unmatched = listed.excluded, listed.unmatched
    if json:
        return print_json(
            {"excluded": excluded, "unmatched": len(unmatched), "already_offered": listed.offered}
        )
    everywhere = " from all campaigns" * (name is None)
    say(f"{excluded:,} users are excluded{everywhere}.{reading_notes(table)}")
    if unmatched:
        fate = "were not on the list" if remove else "are of no user who is known so far"
        say(f"{len(unmatched):,} of these ids, such as {quoted(unmatched[0])}, {fate}.")
    if listed.offered:
        say(f"{listed.offered:,} had an offer already. It is not given again, and its cost stands.")
    return None
