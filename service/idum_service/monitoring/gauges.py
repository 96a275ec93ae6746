"""Drift as Prometheus gauges. They come from the database, so every replica agrees."""

from collections.abc import Iterator, Mapping

from prometheus_client.core import GaugeMetricFamily as Gauge

from idum.drift.detection import ChannelDrift, DriftReport

LEVELS = {"insufficient_data": 0, "stable": 0, "benign": 1, "drifted": 2}
PSI_HELP = "The recent window against the training reference."


def drift_gauges(report: DriftReport) -> Iterator[Gauge]:
    yield Gauge(
        "idum_drift_status",
        "0 stable, 1 harmless drift, 2 drift that the model depends on, or a lost effect.",
        LEVELS[report["status"]],
    )
    yield Gauge(
        "idum_drift_window_users",
        "Users in the short window. Under 100, nothing is judged.",
        report["recent_rows"],
    )
    yield Gauge("idum_representation_drift_psi", PSI_HELP, report["representation"]["psi"])
    yield _psi_gauge("idum_feature_drift_psi", "feature", report["features"])
    yield _psi_gauge("idum_score_drift_psi", "arm", report["scores"])


def _psi_gauge(name: str, label: str, channels: Mapping[str, ChannelDrift]) -> Gauge:
    gauge = Gauge(name, PSI_HELP, labels=[label])
    for channel, drift in channels.items():
        gauge.add_metric([channel], drift["psi"])
    return gauge
