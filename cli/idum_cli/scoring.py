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
    from idum.allocation.limits import LimitUse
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
    flags: RuleFlags,
    terms: o.TermsFile = None,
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
    from idum.allocation.costs import pricing_note
    from idum.allocation.permission import cautions
    from idum.model import Model
    from idum.settings import settings
    from idum.tables import check_destination, write_table

    bundle = o.open_store(store).open(version)
    device = settings(device=device).device
    table = o.open_table(data, encoding, id)
    rule = Rule.given(o.read_terms(terms), **rule_arguments(flags), force=force or None)
    with progress() as step:
        step("Scoring and assigning")
        if ray:
            from idum import cluster

            allocation, counts = cluster.assign(
                bundle, data, out, address=ray, id=id, device=device, terms=rule
            )
        else:
            check_destination(out, data)
            allocation = Model(bundle, device).assign(table, id=id, terms=rule)
            write_table([allocation.assignments], out)
            counts = allocation.issued()
    rows = sum(counts.values())
    issued = {arm: counts[arm] for arm in sorted(filter(None, counts))}
    offers = rule.offers_for(bundle.manifest)
    priced = pricing_note(bundle.manifest, offers)
    if json:
        counted = {"rows": rows, "issued": issued, "blank_rows": table.blank_rows}
        return print_json(allocation.summary() | counted | ({"pricing": priced} if priced else {}))
    each = "".join(f"; {arm} to {users:,}" for arm, users in issued.items())
    say(
        f"Offers to {sum(issued.values()):,} of {rows:,} users{each}. "
        f"Written to {out}.{reading_notes(table)}"
    )
    if issued:
        _print_totals(allocation, bundle.manifest, any(each.deferred for each in offers.values()))
    else:
        say('Nothing was spent. The column "reason" says why, for each user.')
    for number, limit in enumerate(allocation.limits or (), 1):
        say(_limit_line(number, limit))
    for line in filter(None, [priced, *cautions(bundle.manifest, offers)]):
        say(line)
    return None


def _print_totals(allocation: Allocation, manifest: Manifest, deferred: bool) -> None:
    from idum.allocation.totals import gain_name
    from idum.metrics.wording import format_interval

    worst = allocation.worst_case_spend
    say(
        f"Spend: {allocation.spend:,f}"
        + (" expected" if deferred else "")
        + ("" if worst is None else f", {worst:,f} at worst")
    )
    gain = format_interval(allocation.incremental, 1)
    say(f"{gain_name(manifest)}, going by held-out rows: {gain}")
    if allocation.profit:
        say(f"Profit: {format_interval(allocation.profit)}")


def _limit_line(number: int, limit: LimitUse) -> str:
    scope = ", ".join(filter(None, [limit.get("offer"), *limit.get("where", ())]))
    used = (
        f"{limit['used']:,f} of {limit['budget']:,f} spent"
        if "budget" in limit
        else f"{limit['used']:,} of {limit['count']:,} offers"
    )
    return f"Limit {number}{f' ({scope})' if scope else ''}: {used}"
