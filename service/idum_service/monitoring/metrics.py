"""Prometheus metrics, added up over every worker. No label holds text that a caller sent."""

import os
from collections import Counter as Tally
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import numpy as np
from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.metrics_core import Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from idum.scoring.scorer import Scores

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
_inside = _scored.labels("id")
_outside = _scored.labels("ood")
_unscored = Counter("idum_unscored_users", "Users who got no score.", ["reason"])
_unseen = Counter("idum_unseen_categories", 'Categories scored as "other".', ["feature"])
_lookups = Counter("idum_cache_lookups", "Users looked up in Redis.", ["result"])
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "DELETE"})


def count_request(route: str, method: str, status: int, seconds: float) -> None:
    requests, histogram = _of_route(route, method if method in _METHODS else "other", status)
    requests.inc()
    histogram.observe(seconds)


@cache
def _of_route(route: str, method: str, status: int) -> tuple[Counter, Histogram]:
    return _requests.labels(route, method, status), _seconds.labels(route)


def count_scored(scores: Scores, unseen: Mapping[str, int]) -> None:
    outside = int(np.count_nonzero(scores.ood))
    _inside.inc(len(scores.ood) - outside)
    if outside:
        _outside.inc(outside)
    for feature, users in unseen.items():
        _unseen.labels(feature).inc(users)


def count_unscored(refusals: Sequence[str]) -> None:
    for reason, users in Tally(refusals).items():
        _unscored.labels(reason).inc(users)


def count_lookups(result: str, users: int) -> None:
    _lookups.labels(result).inc(users)


class _Fixed(Collector):
    def __init__(self, gauges: Iterable[Metric]) -> None:
        self._gauges = list(gauges)

    def collect(self) -> Iterable[Metric]:
        return self._gauges


def exposition(gauges: Iterable[Metric]) -> bytes:
    """The text of /metrics: these gauges, and every worker's counters.

    Workers write their counts to files in one folder, where a dead worker's stay.
    """
    registry = CollectorRegistry()
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        MultiProcessCollector(registry)
    else:
        registry.register(REGISTRY)
    registry.register(_Fixed(gauges))
    return generate_latest(registry)
