"""Print the screen's hits and false drops as Markdown. docs/benchmarks.md explains them."""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.markdown import print_table
from benchmarks.screen.worlds import DEVELOPMENT, FAMILIES, HELD_OUT, World, draw_world
from idum.tables import Table
from idum_training.data.log import Log, read_log
from idum_training.data.roles import Roles
from idum_training.nuisance.estimates import Nuisance
from idum_training.stability.screen import unstable_features

KINDS = ("unstable", "cause", "other")
HEADER = ("Worlds", "Unstable features found", "Causes dropped", "Other features dropped")


def prepare(world: World) -> tuple[Log, Nuisance]:
    """The log, its true chances and a linear model of its outcome, which take no time to fit."""
    roles = Roles("t", "y", control="0", environment="week")
    log = read_log(Table(world.log), roles)
    chances = world.chances[log.source_row]
    numbers = np.nan_to_num(np.arcsinh(log.x[:, ~np.array(log.categorical)]))
    weeks = np.eye(len(log.environments.names))[log.environments.group]
    design = np.hstack([numbers, weeks, chances])
    expected = design @ np.linalg.lstsq(design.T @ design, design.T @ log.y)[0]
    return log, Nuisance(
        arm=log.arm,
        y=log.y,
        propensity=chances,
        chance=chances[np.arange(len(chances)), log.arm],
        expected=np.broadcast_to(expected[:, None], chances.shape),
        randomised=False,
        possible=chances[:, 1:] > 0,
    )


def screened(world: World) -> pl.DataFrame:
    """A row for each feature: its kind, whether it was dropped, and the world's traits."""
    log, nuisance = prepare(world)
    dropped = unstable_features(log, nuisance, log.environments.group)
    kinds = dict.fromkeys(world.causes, "cause") | dict.fromkeys(world.unstable, "unstable")
    return pl.DataFrame(
        {"kind": kinds.get(feature.name, "other"), "dropped": feature.name in dropped}
        | world.traits
        for feature in log.features
    )


def figures(features: pl.DataFrame) -> list[str]:
    cells = [str(features["world"].n_unique())]
    for kind in KINDS:
        dropped = features.filter(kind=kind)["dropped"]
        cells.append(f"{dropped.mean():.1%} of {len(dropped):,}" if len(dropped) else "none")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.screen", description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument("--worlds", type=int, default=40, help="how many of each family")
    parser.add_argument("--development", action="store_true", help="the kinds it was developed on")
    arguments = parser.parse_args()
    traits, stream = (DEVELOPMENT, 0) if arguments.development else (HELD_OUT, 100)
    features = pl.concat(
        screened(draw_world({**traits, **own}, [stream, k, seed], arguments.data)).with_columns(
            family=pl.lit(family), world=seed
        )
        for k, (family, own) in enumerate(FAMILIES.items())
        for seed in range(arguments.worlds)
    )
    rows = [[family, *figures(features.filter(family=family))] for family in FAMILIES]
    print_table("The screen", [["Family", *HEADER], *rows])
    with_followers = features.filter(family="followers")
    rows = [
        [f"{trait}: {value}", *figures(part)]
        for trait in ("follows", "strength", "count", "rows", "outcome", "users", "shift")
        for (value,), part in with_followers.sort(trait).group_by(trait, maintain_order=True)
    ]
    print_table("The worlds with followers", [["Trait", *HEADER], *rows])


if __name__ == "__main__":
    main()
