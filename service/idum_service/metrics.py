"""Prometheus metrics, added up over every worker. No label holds text that a caller sent."""

import os
from collections import Counter as Tally
from collections.abc import Mapping, Sequence

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from idum.scorer import Scores

_requests = Counter("idum_requests", "Requests answered.", ["route", "method", "status"])
_seconds = Histogram(
    "idum_request_seconds",
    "Time from a request's headers to the end of its answer.",
    ["route"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10),
)
_scored = Counter(
    "idum_scored_users", "Users scored, inside or outside what training saw.", ["population"]
)
_unscored = Counter("idum_unscored_users", "Users who got no score.", ["reason"])
_unseen = Counter("idum_unseen_categories", 'Categories scored as "other".', ["feature"])
_lookups = Counter("idum_cache_lookups", "Users looked up in Redis.", ["result"])
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "DELETE"})


def count_request(route: str, method: str, status: int, seconds: float) -> None:
    _requests.labels(route, method if method in _METHODS else "other", status).inc()
    _seconds.labels(route).observe(seconds)


def count_scored(scores: Scores, unseen: Mapping[str, int], refusals: Sequence[str]) -> None:
    outside = int(scores.ood.sum())
    _scored.labels("id").inc(len(scores.ood) - outside)
    _scored.labels("ood").inc(outside)
    for feature, users in unseen.items():
        _unseen.labels(feature).inc(users)
    for reason, users in Tally(refusals).items():
        _unscored.labels(reason).inc(users)


def count_lookups(result: str, users: int) -> None:
    _lookups.labels(result).inc(users)


def exposition() -> bytes:
    """Workers write to files in one folder; a dead worker's counts stay there."""
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    MultiProcessCollector(registry)
    return generate_latest(registry)
