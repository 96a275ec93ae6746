"""Drift and campaigns as Prometheus gauges.

They come from the database, so every replica agrees.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from prometheus_client.core import GaugeMetricFamily as Gauge

LEVELS = {"insufficient_data": 0, "stable": 0, "benign": 1, "drifted": 2}
MONEY = {
    "budget": "The campaign's budget.",
    "spent": "What it has paid or reserved.",
    "reserved": "What it holds back for offers that may still be redeemed.",
    "paid": "What its offers have really cost.",
    "overspent": "What it has paid beyond its budget, for conversions that were reported late.",
}
"""These outlast a campaign's end, since conversions are reported after it."""
CAMPAIGN = MONEY | {
    "on_pace": "What it would have spent by now, at an even rate for each user.",
    "decided": "Users with a decision.",
    "held_out": "Those of them in the hold-out.",
    "holdout": "The planned share of the hold-out.",
    "self_paused": "1 if it paused itself because a feature's feed looked broken.",
}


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


def campaign_gauges(statuses: Sequence[dict[str, Any]]) -> Iterator[Gauge]:
    for key, help in CAMPAIGN.items():
        gauge = Gauge(f"idum_campaign_{key}", help, labels=["campaign"])
        for status in statuses:
            if key in MONEY or status["status"] != "ended":
                gauge.add_metric(
                    [status["name"]],
                    float(status.get(key, status["paused"] == "out_of_distribution")),
                )
        yield gauge
