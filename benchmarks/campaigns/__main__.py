"""Print the campaign benchmarks. The speed table needs wrk, and an idle machine."""

from benchmarks.campaigns import pacing, speed
from benchmarks.markdown import print_table

for module in (speed, pacing):
    print_table(module.__doc__, module.table())
