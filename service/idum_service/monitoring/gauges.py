"""Drift as Prometheus gauges.

They come from the database, so every replica agrees.
"""

from collections.abc import Iterator
from typing import Any

from prometheus_client.core import GaugeMetricFamily as Gauge

LEVELS = {"insufficient_data": 0, "stable": 0, "benign": 1, "drifted": 2}


def drift_gauges(report: dict[str, Any]) -> Iterator[Gauge]:
    yield Gauge(
        "idum_drift_status",
        "0 stable, 1 drift that the model does not depend on, 2 drift that it does.",
        LEVELS[report["status"]],
    )
    yield Gauge(
        "idum_drift_window_users",
        "Users in the short window. Under 100, nothing is judged.",
        report["recent_rows"],
    )
    yield Gauge(
        "idum_representation_drift_psi",
        "The recent window against the training reference.",
        report["representation"]["psi"],
    )
    for name, label, key in (("feature", "feature", "features"), ("score", "arm", "scores")):
        gauge = Gauge(
            f"idum_{name}_drift_psi",
            "The recent window against the training reference.",
            labels=[label],
        )
        for value, figures in report[key].items():
            gauge.add_metric([value], figures["psi"])
        yield gauge
