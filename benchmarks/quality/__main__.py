"""Print the quality benchmark's tables as Markdown. docs/benchmarks.md explains them."""

import argparse
import warnings
from pathlib import Path

from benchmarks.markdown import print_table
from benchmarks.quality import tables
from benchmarks.quality.bias_rate import bias_rate
from benchmarks.quality.coverage import coverage
from benchmarks.quality.runs import Runs

REAL = (tables.experiments, tables.pehe)
STUDIES = (tables.models, tables.ablation, tables.screening, tables.paper, bias_rate, coverage)
TABLES = {table.__name__: table for table in (tables.worlds, tables.verdicts, *REAL, *STUDIES)}

parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
parser.add_argument(
    "--table", action="append", choices=TABLES, help="default: all that have their data"
)
parser.add_argument("--data", type=Path, help="the folder of public data sets")
parser.add_argument(
    "--results",
    type=Path,
    default=Path("benchmarks/results"),
    help="predictions are kept here; delete them to measure again",
)
parser.add_argument("--slow", action="store_true", help="also the slowest Lazada-like cells")
arguments = parser.parse_args()
names = arguments.table or [
    name for name, table in TABLES.items() if arguments.data or table not in REAL
]
if arguments.data is None and any(TABLES[name] in REAL for name in names):
    parser.error("that table needs --data")

warnings.filterwarnings("ignore", module="causalml|econml|sklearn")
for name in names:
    print_table(
        f"{name}: {TABLES[name].__doc__}",
        TABLES[name](Runs(arguments.data, arguments.results, arguments.slow)),
    )
