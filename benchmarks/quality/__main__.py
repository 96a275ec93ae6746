"""Print the quality benchmark's tables as Markdown. docs/benchmarks.md explains them."""

import argparse
import inspect
import warnings
from pathlib import Path

from benchmarks.markdown import print_table
from benchmarks.quality import families, tables
from benchmarks.quality.bias_rate import bias_rate
from benchmarks.quality.coupon_sizes import coupon_sizes
from benchmarks.quality.coverage import coverage
from benchmarks.quality.peers import PEERS
from benchmarks.quality.runs import Runs

QUICK = (families.development, families.uncertainty, coupon_sizes)
HELD_BACK = (families.unopened, families.unopened_uncertainty)
NEED_DATA = (*QUICK, *HELD_BACK, tables.experiments, tables.pehe, families.ablation)
WORLDS = (tables.worlds, tables.verdicts, tables.models, tables.screening, tables.paper)
OURS_ALONE = (bias_rate, coverage)
TABLES = {table.__name__: table for table in (*NEED_DATA, *WORLDS, *OURS_ALONE)}
GROUPS = {"ours": ["ours"], "peers": list(PEERS), "nothing": []} | {peer: [peer] for peer in PEERS}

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
parser.add_argument(
    "--fit",
    action="append",
    choices=GROUPS,
    help="fit only these, and show the others' kept predictions (default: ours and peers)",
)
pace = parser.add_mutually_exclusive_group()
pace.add_argument(
    "--quick",
    action="store_true",
    help="takes minutes: one draw of each family, the fast peers, and by default three tables",
)
pace.add_argument("--slow", action="store_true", help="also the slow contenders on large logs")
arguments = parser.parse_args()

fit = {name for group in arguments.fit or ("ours", "peers") for name in GROUPS[group]}
if arguments.table:
    chosen = [TABLES[name] for name in arguments.table]
elif arguments.quick:
    chosen = QUICK
else:
    chosen = [table for table in TABLES.values() if arguments.data or table not in NEED_DATA]
if "ours" not in fit:
    chosen = [table for table in chosen if table not in OURS_ALONE]
for table in chosen:
    if table in NEED_DATA and not (arguments.data and arguments.data.is_dir()):
        parser.error(f"the table {table.__name__} needs --data, the folder of public data sets")

warnings.filterwarnings("ignore", module="causalml|econml|sklearn|stochtree")
runs = Runs(arguments.data, arguments.results, fit, arguments.slow, arguments.quick)
for table in chosen:
    print_table(f"{table.__name__}: {inspect.getdoc(table)}", table(runs))
