"""What monitoring costs: /uplift as it is, against the same with its counting taken out."""

import json
import os
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import polars as pl

from benchmarks.load import load
from idum.model import Model
from tests.support.servers import service

ROUNDS, SECONDS = 21, 1
SWITCH_OFF = (
    "from idum_service.monitoring.drift_windows import Monitor\nMonitor.observe = lambda *_: None\n"
)


def overhead(model: Model, users: pl.DataFrame) -> Iterator[Sequence[str]]:
    yield ["Users in a request", "Requests a second", "Without monitoring", "Cost"]
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "sitecustomize.py").write_text(SWITCH_OFF)
        with (
            service(model.path, folder) as on,
            patch.dict(os.environ, PYTHONPATH=scratch),
            service(model.path, folder) as off,
        ):
            for size in (1, 100):
                body = json.dumps({"users": [{"features": row} for row in users[:size].to_dicts()]})
                urls, sent = [f"{c.base_url}/uplift" for c in (on, off)], [body.encode()]
                rates = [[load(url, sent, SECONDS).rate for url in urls] for _ in range(ROUNDS)]
                ours, bare = map(statistics.median, zip(*rates, strict=True))
                yield [f"{size}", f"{ours:,.0f}", f"{bare:,.0f}", f"{1 - ours / bare:.1%}"]
