"""idum score and idum assign."""

from idum_cli import options as o
from idum_cli.output import blank_rows, print_json, progress, say


def score(
    data: o.Data,
    out: o.Out,
    id: o.Id = None,
    version: o.Version = None,
    store: o.StoreFolder = None,
    device: o.Device = None,
    encoding: o.Encoding = None,
    json: o.Json = False,
) -> None:
    """Write each user's baseline, uplift for each arm, and whether they are out of distribution."""
    import polars as pl

    from idum.model import load
    from idum.tables import check_destination, write_table

    check_destination(out, data)
    model, table = (
        load(store, version, device=device),
        o.open_table(data, encoding, id),
    )
    counts = {"rows": 0, "ood": 0}
    with progress() as step:

        def counted(batch: pl.DataFrame) -> pl.DataFrame:
            counts.update(
                rows=counts["rows"] + len(batch), ood=counts["ood"] + int(batch["ood"].sum())
            )
            step(f"Scored {counts['rows']:,} users")
            return batch

        write_table(map(counted, model.score_batches(table, id=id)), out)
    if json:
        return print_json({"model": model.version, **counts, "blank_rows": table.blank_rows})
    return say(
        f"Scored {counts['rows']:,} users with model {model.version} into {out}; "
        f"{counts['ood'] / counts['rows']:.1%} are unlike those it learnt from.{blank_rows(table)}"
    )


def assign(
    data: o.Data,
    out: o.Out,
    offer: o.Offers = None,
    budget: o.Budget = None,
    top_k: o.TopK = None,
    value: o.Value = None,
    id: o.Id = None,
    version: o.Version = None,
    store: o.StoreFolder = None,
    device: o.Device = None,
    encoding: o.Encoding = None,
    json: o.Json = False,
) -> None:
    """Give each user at most one offer, under a budget, to the top k, or both."""
    from idum.model import load
    from idum.tables import check_destination, write_table

    check_destination(out, data)
    model, table = (
        load(store, version, device=device),
        o.open_table(data, encoding, id),
    )
    with progress() as step:
        step("Scoring and assigning")
        allocation = model.assign(table, id=id, **o.rule(offer, budget, top_k, value))
        rows = write_table([allocation.assignments], out)
    issued = dict(
        allocation.assignments["offer"].drop_nulls().value_counts().sort("offer").iter_rows()
    )
    if json:
        return print_json(
            allocation.summary() | {"rows": rows, "issued": issued, "blank_rows": table.blank_rows}
        )
    each = "".join(f"; {arm} to {users:,}" for arm, users in issued.items())
    say(
        f"Offers to {sum(issued.values()):,} of {rows:,} users{each}. "
        f"Written to {out}.{blank_rows(table)}"
    )
    worst = allocation.worst_case_spend
    say(
        f"Spend: {allocation.spend:,f}"
        + ("" if worst is None else f" expected, {worst:,f} at worst")
    )
    return say(f"Predicted extra {model.manifest.outcome}: {allocation.expected_uplift:,.1f}")
