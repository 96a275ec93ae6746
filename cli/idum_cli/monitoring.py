"""idum drift."""

from idum_cli import options as o
from idum_cli.output import print_json, print_table, progress, reading_notes, say

SHOWN_FEATURES = 10


def drift(
    file: o.Data,
    page: o.Page = None,
    version: o.Version = None,
    store: o.StoreFolder = None,
    encoding: o.Encoding = None,
    json: o.Json = False,
) -> None:
    """Say whether a file's users are like those in training, and whether it matters."""
    from idum.drift import offline
    from idum.model import load

    model = load(store, version)
    table = o.open_table(file, encoding)
    with progress() as step:
        step("Counting users")
        counts = offline.count_table(model.scorer, table)
    result = offline.report(model.manifest, counts)
    if page:
        o.write_page(page, offline.page(model.manifest, counts))
    if json:
        return print_json(result)
    say(f"{result['status']}: {offline.HEADLINES[result['status']]}")
    say(
        f"{result['rows']:,} users, "
        f"{result['ood_share']:.1%} out of distribution.{reading_notes(table)}"
    )
    rows = [
        [
            name,
            f"{row['psi']:.3f}",
            "yes" if row["drifted"] else "no",
            "yes" if row["matters"] else "no",
        ]
        for name, row in list(result["features"].items())[:SHOWN_FEATURES]
    ]
    return print_table(["Feature", "PSI", "Moved", "The model depends on it"], rows)
