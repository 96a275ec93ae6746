"""The command, which works in a temporary folder."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from idum.errors import IdumError
from idum_cli import options as o
from idum_cli.output import print_table, progress, say

if TYPE_CHECKING:
    import httpx

START_SECONDS = 60


def demo(page: o.Page = None) -> None:
    """Run a few weeks of the loop in a simulated shop, serve its model, and call both routes."""
    with TemporaryDirectory(prefix="idum-demo-") as folder:
        with progress() as step:
            from idum.metrics.wording import format_interval
            from idum_cli.demo import profit_chart
            from idum_cli.demo.weeks import BUDGET, OFFERS, USERS, VALUE, run_weeks, shop

            weeks = run_weeks(Path(folder), step)
        say(f"A simulated shop has {USERS:,} users a week, and {BUDGET:,} to spend on coupons that")
        say(f"cost 5 or 10. A purchase is worth {VALUE}. Week 1 has no model. Each week is:")
        say("campaign create, campaign assign, campaign outcomes, retrain.")
        say()
        print_table(
            [*profit_chart.HEADER, "Share of the best"],
            [[*profit_chart.figures(week), profit_chart.bar(week)] for week in weeks],
        )
        if page:
            o.write_page(page, profit_chart.page(weeks))
            say(f"The chart is in {page}.")

        fresh, _ = shop(1_000, draw=0)
        users = [{"id": row.pop("user_id"), "features": row} for row in fresh.to_dicts()]
        rule = {"offers": OFFERS, "budget": 2000}
        with _service(folder) as client:
            scored = client.post("/uplift", json={"users": users[:1]}).raise_for_status().json()
            assigned = (
                client.post("/assign", json={"users": users, **rule}).raise_for_status().json()
            )
    say()
    say(f"POST /uplift {json.dumps({'users': users[:1]})}")
    say(f"-> {json.dumps(scored)}")
    say()
    say(f"POST /assign, for {len(users):,} new users: {json.dumps(rule)}")
    say(f"-> spend {assigned['spend']}, for {format_interval(assigned['incremental'])} more buyers")
    by_cost = sorted(assigned["assignments"], key=lambda assignment: assignment["cost"])
    rows = [
        [a["id"], a["offer"] or "-", f"{a['cost']:g}", a["reason"]]
        for a in (*by_cost[-3:], *by_cost[:2])
    ]
    print_table(["User", "Offer", "Cost", "Reason"], rows)


@contextmanager
def _service(folder: str) -> Iterator[httpx.Client]:
    """`idum serve` on a free port, with none of the user's own settings, store or database."""
    import httpx

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = {
        name: value for name, value in os.environ.items() if not name.upper().startswith("IDUM_")
    }
    command = [sys.executable, "-m", "idum_cli", "serve", "--port", str(port)]
    log = Path(folder, "service.log")
    with (
        log.open("w") as output,
        subprocess.Popen(
            command, cwd=folder, env=environment, stdout=output, stderr=output
        ) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30) as client,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while server.poll() is None and time.monotonic() < deadline:
                with suppress(httpx.TransportError):
                    client.get("/readyz")
                    break
                time.sleep(0.1)
            else:
                raise IdumError(f"The service did not start. It said:\n{log.read_text()}")
            yield client
        finally:
            server.terminate()
