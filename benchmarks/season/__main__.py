"""Print the season benchmark's tables as Markdown. docs/benchmarks.md explains them."""

import argparse
import inspect
from pathlib import Path

from benchmarks.markdown import print_table
from benchmarks.season import tables
from benchmarks.season.peers import LEARNERS
from benchmarks.season.runs import OURS, Runs
from benchmarks.season.worlds import WORLDS, Size

TUNING_SEEDS = range(100, 101)
QUICK = Size(weeks=5, users=10_000, first_log=5_000)
GROUPS = {"peers": list(LEARNERS), "nothing": []} | {name: [name] for name in tables.CONTENDERS}

parser = argparse.ArgumentParser(prog="python -m benchmarks.season", description=__doc__)
parser.add_argument("--world", action="append", choices=WORLDS, help="default: all five")
parser.add_argument("--seed", action="append", type=int, help="default: 5 and 6")
parser.add_argument(
    "--play",
    action="append",
    choices=GROUPS,
    help="play only these, and show the others' kept results (default: ours and peers)",
)
parser.add_argument(
    "--results",
    type=Path,
    default=Path("benchmarks/results/season"),
    help="results are kept here; delete them to measure again",
)
parser.add_argument(
    "--quick", action="store_true", help="takes minutes: one seed, and five small weeks"
)
arguments = parser.parse_args()

seeds = arguments.seed or ([5] if arguments.quick else [5, 6])
if set(seeds) & set(TUNING_SEEDS):
    parser.error(f"the peers are tuned on the seeds {list(TUNING_SEEDS)}; choose others")
playing = {name for group in arguments.play or (OURS, "peers") for name in GROUPS[group]}
runs = Runs(arguments.results, QUICK if arguments.quick else Size(), TUNING_SEEDS, playing)
for table in (tables.shares, tables.weeks, tables.settings):
    print_table(inspect.getdoc(table), table(runs, arguments.world or list(WORLDS), seeds))
