"""Print the campaign benchmarks, or those named. The speed table needs wrk, and an idle machine."""

import sys

from benchmarks.campaigns import coupons, limits, pacing, speed
from benchmarks.markdown import print_table

TABLES = {"speed": speed, "pacing": pacing, "limits": limits, "coupons": coupons}

for name in sys.argv[1:] or TABLES:
    print_table(TABLES[name].__doc__, TABLES[name].table())
