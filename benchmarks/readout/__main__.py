"""Print the readout's benchmarks. They need the extras `train` and `more-peers`."""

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

CAMPAIGNS = {"200,000 users, 50,000": (200_000, 50_000), "30,000 users, 18,000": (30_000, 18_000)}
CUPED_RUNS = 50
Designs = dict[str, Design]


def interval_table(designs: Designs, runs: int) -> Iterator[Sequence[str]]:
    widths = ["Width over plain", "Over CUPED"]
    looks = ["False verdicts in 28 looks", "With the final interval"]
    yield ["Campaign", "Outcome", *widths, "Coverage", "Of one offer, at least", *looks]
    for name, design in designs.items():
        for outcome, world in {"yes or no": design, "spend": design.of_spend()}.items():
            over_plain, *coverage = intervals.final(world, runs)
            ratios = [over_plain, intervals.over_cuped(world, CUPED_RUNS)]
            shares = [*coverage, *intervals.false_verdicts(world, runs // 2)]
            yield [name, outcome, *(f"{x:.2f}" for x in ratios), *(f"{x:.1%}" for x in shares)]


def pause_table(designs: Designs, runs: int) -> Iterator[Sequence[str]]:
    yield ["Campaign", "Effect", "`value`", "Paused by 20%", "By 30%", "Ever"]
    cases = [(world, value, False) for world in pauses.WORLDS for value in (VALUE, None)]
    for name, design in designs.items():
        for world, value, delayed in [*cases, ("as learnt", VALUE, True)]:
            stops = pauses.pauses(design.with_effect(pauses.WORLDS[world]), value, runs, delayed)
            shares = [f"{np.mean(stops <= tenths):.1%}" for tenths in (2, 3, pauses.LOOKS)]
            yield [name, world + ", outcomes late" * delayed, "yes" if value else "no", *shares]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--runs", type=int, default=1_000)
parser.add_argument("--store", help="One with a model of the simulated shop. Else one is trained.")
arguments = parser.parse_args()
with TemporaryDirectory() as folder:
    if not arguments.store:
        roles = {"treatment": "coupon", "control": "none", "outcome": "bought", "id": "user_id"}
        train(simulate("shop").log, **roles, environment="week", store=folder)
    store = Store(Path(arguments.store or folder))
    designs = {name: Design.of(store, *size) for name, size in CAMPAIGNS.items()}
print_table(intervals.__doc__, interval_table(designs, arguments.runs))
print_table(pauses.__doc__, pause_table(designs, arguments.runs // 2))
