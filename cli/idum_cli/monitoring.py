"""idum drift."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from idum.errors import IdumError
from idum_cli import options as o
from idum_cli.campaign.common import open_ledger, warn
from idum_cli.output import print_json, print_table, progress, reading_notes, say

if TYPE_CHECKING:
    from idum.drift.detection import DriftReport
    from idum_service.campaigns.campaign import Campaign
    from idum_service.campaigns.reporting.effect_report import Effects

SHOWN_FEATURES = 10
LOST_EFFECT = "Recent campaigns show that the offers no longer have the effect that was predicted."


def drift(
    file: Annotated[
        Path | None, Argument(help="Users to check. Without it, only the effect is shown.")
    ] = None,
    page: o.Page = None,
    version: o.Version = None,
    store: o.StoreFolder = None,
    encoding: o.Encoding = None,
    json: o.Json = False,
) -> None:
    """Say whether a file's users are like those in training, and whether offers still work."""
    import time

    from idum.drift import offline
    from idum.model import load
    from idum_service.campaigns.reporting.effect_report import effects, with_effect

    if file is None:
        if page:
            raise IdumError("--out writes the page for a file of users. Name the file too.")
        with open_ledger(store) as ledger:
            found = effects(ledger.all(), ledger.clock())
        return print_json({"effect": found}) if json else _print_effects(found)

    model = load(store, version)
    table = o.open_table(file, encoding)
    with progress() as step:
        step("Counting users")
        counts = offline.count_table(model.scorer, table)
    of_users = offline.report(model.manifest, counts)
    result = with_effect(of_users, model.manifest, _campaigns_if_any(store), time.time())
    if page:
        o.write_page(page, offline.page(model.manifest, counts))
    if json:
        return print_json(result)
    is_lost = result["status"] != of_users["status"]
    say(f"{result['status']}: {LOST_EFFECT if is_lost else offline.HEADLINES[result['status']]}")
    say(
        f"{result['rows']:,} users, "
        f"{result['ood_share']:.1%} out of distribution.{reading_notes(table)}"
    )
    _print_features(result)
    if result["effect"]["campaigns"]:
        say()
        _print_effects(result["effect"])
    return None


def _campaigns_if_any(store: Path | None) -> list[Campaign]:
    """A file can be checked with no database."""
    from idum.errors import NotFound

    try:
        with open_ledger(store) as ledger:
            return ledger.all()
    except NotFound:
        return []
    except IdumError as error:
        warn(f"The campaigns' effect was not checked. {error}")
        return []


def _print_features(result: DriftReport) -> None:
    rows = [
        [
            name,
            f"{row['psi']:.3f}",
            "yes" if row["drifted"] else "no",
            "yes" if row["matters"] else "no",
        ]
        for name, row in list(result["features"].items())[:SHOWN_FEATURES]
    ]
    print_table(["Feature", "PSI", "Moved", "The model depends on it"], rows)


def _print_effects(found: Effects) -> None:
    from idum.metrics.wording import per_thousand

    if not found["campaigns"]:
        return say("No campaign has had outcomes in the last four weeks.")
    rows = [
        [
            name,
            effect["status"],
            f"{effect['offers']:,}",
            "" if effect["predicted"] is None else per_thousand(effect["predicted"]),
            per_thousand(effect["realised"]),
        ]
        for name, effect in [*found["campaigns"].items(), ("(together)", found)]
    ]
    return print_table(["Campaign", "Effect", "Offers", "Predicted per 1,000", "Realised"], rows)
