"""What one worker holds: the settings, the databases, and the models in use."""

import asyncio
import ctypes
import logging
import platform
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import numpy as np
from starlette.concurrency import run_in_threadpool

from idum.bundle.store import Store
from idum.drift.detection import DriftReport
from idum.errors import Conflict
from idum.scoring.scorer import Scorer
from idum.settings import Settings
from idum_service.campaigns.ledger.storage import Ledger
from idum_service.campaigns.lifecycle import has_model
from idum_service.campaigns.reporting.watch import Watcher
from idum_service.database.connection import DatabaseUnavailable
from idum_service.features.store import FeatureStore
from idum_service.monitoring import metrics
from idum_service.monitoring.drift_windows import Monitor
from idum_service.scoring.batches import LoadedModel

POLL_SECONDS = 0.5
WATCH_SECONDS = 2
TRIM_SECONDS = 10
MODELS_KEPT = 16
"""The current model, and those that campaigns began with."""
log = logging.getLogger(__name__)


class NoModel(Conflict):
    """No model has been trained yet. Only campaigns can run."""


class Worker:
    """The state of one worker process, which all its requests share."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = Store(settings.store)
        self.features = FeatureStore(settings, metrics.count_lookups)
        self.ledger = Ledger(self.features.database)
        self._drift_database = self.features.database.for_drift()
        self._models: dict[str | None, LoadedModel] = {}
        self._loading = threading.Lock()
        self._promotion = version, since = self.store.promotion()
        self._current = self.model(version) if has_model(self.store) else None
        if self._current:
            self._current.monitor.start_afresh(since)

    @property
    def has_model(self) -> bool:
        return self._current is not None

    @property
    def current_model(self) -> LoadedModel:
        """A request reads this once, so that it never mixes two models."""
        if self._current is None:
            raise NoModel(
                "There is no model yet. Run a campaign, which needs none, and then `idum retrain`; "
                "or learn from a log with `idum train`."
            )
        return self._current

    def model(self, version: str | None) -> LoadedModel:
        """The model of that version. It is loaded and tried on one user, then kept."""
        if model := self._models.get(version):
            return model
        with self._loading:
            if version not in self._models:
                scorer = Scorer(self.store.open(version), self.settings.device, threads=1)
                example = scorer.encoder.record(
                    {f.name: f.example for f in scorer.manifest.features}
                )
                scorer(np.array([example], np.float32))
                monitor = Monitor(scorer.manifest, self._drift_database)
                self._models[version] = LoadedModel(scorer, monitor)
                if len(self._models) > MODELS_KEPT:
                    oldest = next(v for v, m in self._models.items() if m is not self._current)
                    del self._models[oldest]
            return self._models[version]

    def drift(self, version: str | None = None) -> DriftReport:
        """Drift since the current model became current; or of a version that a campaign uses."""
        model = self.current_model
        if version not in (None, model.scorer.manifest.version):
            model = self.model(version)
        model.monitor.flush()
        return model.monitor.report()

    async def run_background_jobs(self) -> None:
        """Follow promotions, save drift counts, watch effects and free memory, until cancelled."""
        await asyncio.gather(
            _repeat(self._follow_promotion, "The model was not changed."),
            _repeat(self._flush, "Drift counts are waiting for the database."),
            _repeat(Watcher(self.ledger).catch_up, "The effect was not looked at.", WATCH_SECONDS),
            _repeat(_trim_heap, "Free memory was not given back.", TRIM_SECONDS),
        )

    def close(self) -> None:
        with suppress(DatabaseUnavailable):
            self._flush()
        self._drift_database.close()
        self.features.close()

    def _follow_promotion(self) -> None:
        """The new model is loaded before the old is dropped, and the old stays if that fails."""
        promotion = version, since = self.store.promotion()
        # A record that is being copied over is empty for a moment.
        if promotion == self._promotion or version is None:
            return
        old = self._current
        new = self.model(version)
        new.monitor.start_afresh(since)
        self._current = new
        self._promotion = promotion
        if old and old is not new:
            old.monitor.start_afresh(None)

    def _flush(self) -> None:
        failure = None
        for model in list(self._models.values()):
            try:
                model.monitor.flush()
            except DatabaseUnavailable as error:
                failure = error
        if failure:
            raise failure


def _trim_heap() -> None:
    """Give free memory back. glibc keeps the free pages between live blocks, ever more of them."""
    if glibc := _glibc():
        glibc.malloc_trim(0)


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


async def _repeat(job: Callable[[], None], consequence: str, seconds: float = POLL_SECONDS) -> None:
    """Run `job` in a thread every so many seconds. A failure that repeats is logged once."""
    reported = None
    while True:
        await asyncio.sleep(seconds)
        try:
            await run_in_threadpool(job)
            reported = None
        except Exception as error:
            if str(error) != reported:
                log.error("%s %s", consequence, error)
            reported = str(error)
