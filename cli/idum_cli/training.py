"""idum train, tune and simulate."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from idum_cli import options as o
from idum_cli.flag_groups import (
    ColumnFlags,
    TrainingFlags,
    training_arguments,
    with_flag_groups,
)
from idum_cli.output import print_json, progress, say


@with_flag_groups
def train(
    logs: Annotated[
        list[Path],
        Argument(
            metavar="LOG...",
            help="One or more, oldest first: CSV, Parquet (also a folder), .xlsx or .xls.",
        ),
    ],
    treatment: o.Treatment,
    outcome: o.Outcome,
    columns: ColumnFlags,
    training: TrainingFlags,
    model: o.ModelName = "idum",
    set: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Change one of the model's settings.")
    ] = None,
    target: o.Target = None,
    seed: o.Seed = 0,
    store: o.StoreFolder = None,
    device: o.Device = None,
    encoding: o.Encoding = None,
    json: o.Json = False,
) -> None:
    """Learn from campaign logs who responds to each offer, and store the model."""
    tables = [o.open_table(path, encoding, columns["id"]) for path in logs]
    with progress() as step:
        from idum_training.pipeline import train

        trained = train(
            tables,
            treatment=treatment,
            outcome=outcome,
            **columns,
            **training_arguments(training, *tables),
            model=model,
            settings=o.pairs(set, "--set NAME=VALUE"),
            target=target and o.open_table(target, encoding),
            seed=seed,
            store=store,
            device=device,
            progress=step,
        )
    from idum.bundle.files import REPORT
    from idum.bundle.lineage import Lineage
    from idum.bundle.store import Store
    from idum_cli.figures import BRIEF, print_assessment, print_findings
    from idum_training.retraining.promotion import in_words

    figures = trained.manifest.validation
    current = Store(trained.path.parent).current() == trained.version
    lineage = Lineage.of(trained.scorer.bundle) or Lineage(files=[])
    if json:
        stored = {"version": trained.version, "path": str(trained.path), "current": current}
        learnt = {"logs": lineage.periods, "comparison": lineage.comparison}
        return print_json({**stored, **figures, **learnt})
    print_findings(figures)
    print_assessment(figures, trained.manifest.outcome, BRIEF)
    say()
    if lineage.comparison:
        say(in_words(lineage.comparison))
    promote = f"To use it: idum models promote {trained.version}"
    say(f"Stored model {trained.version}. {'It is current.' if current else promote}")
    return say(f"Report: {trained.path / REPORT}")


@with_flag_groups
def tune(
    data: o.Data,
    treatment: o.Treatment,
    outcome: o.Outcome,
    columns: ColumnFlags,
    training: TrainingFlags,
    model: o.ModelName = "idum",
    trials: Annotated[int, Option(help="In all, counting those of earlier runs.")] = 20,
    study: Annotated[Path, Option(metavar="FILE", help="Where the trials are kept.")] = Path(
        "idum-tuning.db"
    ),
    target: o.Target = None,
    seed: o.Seed = 0,
    device: o.Device = None,
    ray: o.Ray = None,
    encoding: o.Encoding = None,
    json: o.Json = False,
) -> None:
    """Search for a model's best settings on a log. Run it again to resume."""
    table = o.open_table(data, encoding, columns["id"])
    with progress() as step:
        from idum_training.evaluation.tuning import tune

        result = tune(
            table,
            treatment=treatment,
            outcome=outcome,
            **columns,
            **training_arguments(training, table),
            model=model,
            trials=trials,
            study=study,
            ray=ray,
            target=target and o.open_table(target, encoding),
            seed=seed,
            device=device,
            progress=step,
        )
    if json:
        return print_json(result)
    say(
        f"Held-out loss after {result['trials']} trials: {result['loss']:.6f}, "
        f"against {result['default_loss']:.6f} for the defaults."
    )
    flags = " ".join(f"--set {name}={value:.3g}" for name, value in result["settings"].items())
    return say(f"Add to `idum train`: --model {model} {flags}")


def simulate(
    world: Annotated[
        str,
        Argument(
            help="shop, baskets, covariate, proxy, spurious, lazada-like, steps or no-effect."
        ),
    ] = "shop",
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the log here.")] = None,
    send: Annotated[
        str | None,
        Option(
            metavar="URL", help="Instead, send a local service ordinary and then shifted users."
        ),
    ] = None,
    seconds: Annotated[float, Option(min=0, help="With --send: how long each kind takes.")] = 60,
    users: Annotated[
        int | None, Option(min=1, max=20_000_000, help="[the world's usual number]")
    ] = None,
    shifted: Annotated[
        bool, Option("--shifted", help="Later users, after the world has changed.")
    ] = False,
    truth: Annotated[
        Path | None, Option(metavar="FILE", help="Also write each user's true uplift.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Picks the world's laws.")] = 0,
    draw: Annotated[int, Option(min=0, help="Picks other users under the same laws.")] = 0,
) -> None:
    """Write a campaign log whose true uplift is known."""
    from idum.errors import IdumError
    from idum.tables import check_destination, write_table
    from idum_training.simulation import simulate

    if send and not out:
        from idum_cli.traffic import send_traffic

        return send_traffic(send, world, users or 6_000, seconds, seed)
    if send or not out:
        raise IdumError("Give --out FILE to write a log, or --send URL to send users to a service.")
    for path in filter(None, (out, truth)):
        check_destination(path)
    if truth and truth.resolve() == out.resolve():
        raise IdumError("--out and --truth should be different files.")
    sample = simulate(world, users, seed=seed, shifted=shifted, draw=draw)
    rows = write_table([sample.log], out)
    if truth:
        write_table([sample.truth], truth)
    say(f"Wrote {rows:,} users to {out}. To learn from them:")
    costs = " --cost discount --ignore revenue" * ("discount" in sample.log.columns)
    return say(
        f"idum train {out} --treatment coupon --control none --outcome bought --id "
        f"user_id --environment week{costs}"
    )
