"""Print the benchmarks for one campaign. They need the extras `train` and `more-peers`."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.markdown import print_table
from benchmarks.readout import intervals, pauses
from benchmarks.readout.trials import VALUE, Design
from idum.bundle.store import Store
from idum_training import simulate, train

CUPED_RUNS = 50


def interval_table(design: Design, runs: int) -> Iterator[Sequence[str]]:
    widths = ["Width over plain", "Over CUPED"]
    looks = ["False verdicts in 28 looks", "With the final interval"]
    yield ["Outcome", *widths, "Coverage", "Of one offer, at least", *looks]
    for outcome, world in {"yes or no": design, "spend": design.of_spend()}.items():
        over_plain, *coverage = intervals.final(world, runs)
        ratios = [over_plain, intervals.over_cuped(world, CUPED_RUNS)]
        shares = [*coverage, *intervals.false_verdicts(world, runs // 5)]
        yield [outcome, *(f"{x:.2f}" for x in ratios), *(f"{x:.1%}" for x in shares)]


def pause_table(design: Design, runs: int) -> Iterator[Sequence[str]]:
    yield ["Effect", "`value`", "Paused by 20%", "By 30%", "Ever"]
    cases = [(world, value, False) for world in pauses.WORLDS for value in (VALUE, None)]
    for world, value, delayed in [*cases, ("as learnt", VALUE, True)]:
        stops = pauses.pauses(design.with_effect(pauses.WORLDS[world]), value, runs // 5, delayed)
        shares = [f"{np.mean(stops <= tenths):.1%}" for tenths in (2, 3, pauses.LOOKS)]
        yield [world + ", outcomes late" * delayed, "yes" if value else "no", *shares]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--users", type=int, default=200_000)
parser.add_argument("--budget", type=int, default=50_000)
parser.add_argument("--runs", type=int, default=1_000, help="A fifth as many have several looks.")
parser.add_argument("--store", type=Path, help="With a model of the shop. Else one is trained.")
arguments = parser.parse_args()
with TemporaryDirectory() as folder:
    if not arguments.store:
        roles = {"treatment": "coupon", "control": "none", "outcome": "bought", "id": "user_id"}
        train(simulate("shop").log, **roles, environment="week", store=folder)
    store = Store(arguments.store or Path(folder))
    manifest = store.open().manifest
    design = Design.of(store, arguments.users, arguments.budget)
print(f"{design.chances.sum():,.0f} offers are expected.")
print_table(intervals.__doc__, interval_table(design, arguments.runs))
print_table(pauses.__doc__, pause_table(design, arguments.runs))
power = intervals.power(design, manifest, arguments.runs // 5)
print(f"\nWith the hold-out that `plan` asks for, {power:.1%} of readouts show the gain.")
