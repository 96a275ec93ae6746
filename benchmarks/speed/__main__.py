"""Print the speed benchmark's tables. It needs Linux, wrk, Redis and two idle cores."""

import argparse
from pathlib import Path

from benchmarks.markdown import print_table
from benchmarks.speed.allocator import allocator
from benchmarks.speed.bench import Bench
from benchmarks.speed.learning import scoring, training
from benchmarks.speed.limits import limits
from benchmarks.speed.paths import paths, start_up
from benchmarks.speed.serving import beside_a_mailing, serving

EVERY = (serving, beside_a_mailing, allocator, limits, training, scoring, start_up, paths)
TABLES = {table.__name__: table for table in EVERY}

parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
parser.add_argument("--table", action="append", choices=TABLES, help="default: all")
parser.add_argument("--folder", type=Path, default="benchmarks/results/speed", help="for inputs")
parser.add_argument("--mlserver", type=Path, default=".venv-mlserver", help="its environment")
parser.add_argument("--rounds", type=int, default=3, help="serving has 2n + 1")
parser.add_argument("--seconds", type=int, default=2, help="of each side's load, in each round")
given = parser.parse_args()
given.folder.mkdir(parents=True, exist_ok=True)
bench = Bench(given.folder.absolute(), given.mlserver.absolute(), given.rounds, given.seconds)
for name in given.table or TABLES:
    print_table(f"{name}: {TABLES[name].__doc__}", TABLES[name](bench))
