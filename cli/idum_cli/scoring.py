"""idum score and idum assign."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from idum_cli import options as o
from idum_cli.flag_groups import (
    RuleFlags,
    rule_arguments,
    with_flag_groups,
)
from idum_cli.output import print_json, progress, reading_notes, say

if TYPE_CHECKING:
    import polars as pl

    from idum.allocation import Allocation
    from idum.bundle.manifest import Manifest

Force = Annotated[
    bool, Option("--force", help="Spend even if the model showed no effect of these offers.")
]


def score(
    data: o.Data,
    out: o.Out,
    id: o.Id = None,
    version: o.Version = None,
    store: o.StoreFolder = None,
    device: o.Device = None,
    ray: o.Ray = None,
    encoding: o.Encoding = None,
    json: o.Json = False,
) -> None:
    """Write each user's baseline, uplift for each arm, and whether they are out of distribution."""
    from idum.model import Model
    from idum.settings import settings
    from idum.tables import check_destination, write_table

    bundle = o.open_store(store).open(version)
    device = settings(device=device).device
    table = o.open_table(data, encoding, id)
    counts = {"rows": 0, "ood": 0}
    with progress() as step:

        def counted(batch: pl.DataFrame) -> pl.DataFrame:
            counts["rows"] += len(batch)
            counts["ood"] += int(batch["ood"].sum())
            step(f"Scored {counts['rows']:,} users")
            return batch

        if ray:
            from idum import cluster

            step("Scoring on the cluster")
            counts = cluster.score(bundle, data, out, address=ray, id=id, device=device)
        else:
            check_destination(out, data)
            write_table(map(counted, Model(bundle, device).score_batches(table, id=id)), out)
    version = bundle.manifest.version
    if json:
        return print_json({"model": version, **counts, "blank_rows": table.blank_rows})
    return say(
        f"Scored {counts['rows']:,} users with model {version} into {out}; "
        f"{counts['ood'] / counts['rows']:.1%} are unlike those it learnt from."
        + reading_notes(table)
    )


@with_flag_groups
def assign(
    data: o.Data,
    out: o.Out,
    rule: RuleFlags,
    force: Force = False,
    id: o.Id = None,
    version: o.Version = None,
    store: o.StoreFolder = None,
    device: o.Device = None,
    ray: o.Ray = None,
    encoding: o.Encoding = None,
    json: o.Json = False,
) -> None:
    """Give each user at most one offer, under a budget, to the top k, or both."""
    from idum.allocation import Rule
    from idum.allocation.permission import cautions
    from idum.model import Model
    from idum.settings import settings
    from idum.tables import check_destination, write_table

    bundle = o.open_store(store).open(version)
    device = settings(device=device).device
    table = o.open_table(data, encoding, id)
    terms = rule_arguments(rule)
    with progress() as step:
        step("Scoring and assigning")
        if ray:
            from idum import cluster

            allocation, counts = cluster.assign(
                bundle, data, out, address=ray, id=id, device=device, force=force, **terms
            )
        else:
            check_destination(out, data)
            allocation = Model(bundle, device).assign(table, id=id, force=force, **terms)
            write_table([allocation.assignments], out)
            counts = allocation.issued()
    rows = sum(counts.values())
    issued = {arm: counts[arm] for arm in sorted(filter(None, counts))}
    if json:
        return print_json(
            {**allocation.summary(), "rows": rows, "issued": issued, "blank_rows": table.blank_rows}
        )
    each = "".join(f"; {arm} to {users:,}" for arm, users in issued.items())
    say(
        f"Offers to {sum(issued.values()):,} of {rows:,} users{each}. "
        f"Written to {out}.{reading_notes(table)}"
    )
    if issued:
        _print_totals(allocation, bundle.manifest)
    else:
        say('Nothing was spent. The column "reason" says why, for each user.')
    for caution in cautions(bundle.manifest, Rule.of(**terms).offers_for(bundle.manifest)):
        say(caution)
    return None


def _print_totals(allocation: Allocation, manifest: Manifest) -> None:
    from idum.allocation.totals import gain_name
    from idum.metrics.wording import format_interval

    worst = allocation.worst_case_spend
    say(
        f"Spend: {allocation.spend:,f}"
        + ("" if worst is None else f" expected, {worst:,f} at worst")
    )
    gain = format_interval(allocation.incremental, 1)
    say(f"{gain_name(manifest)}, going by held-out rows: {gain}")
    if allocation.profit:
        say(f"Profit: {format_interval(allocation.profit)}")
