"""What one worker holds: the settings, the databases, and the models in use."""

import asyncio
import ctypes
import logging
import platform
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from starlette.concurrency import run_in_threadpool

from idum.bundle.store import Store
from idum.errors import IdumError
from idum.scoring.scorer import Scorer
from idum.settings import Settings
from idum_service.api.batcher import Batcher
from idum_service.campaigns.assignment import requests
from idum_service.campaigns.ledger.storage import Ledger
from idum_service.database.connection import DatabaseUnavailable
from idum_service.features.store import FeatureStore
from idum_service.monitoring import metrics
from idum_service.monitoring.drift_windows import Monitor
from idum_service.scoring.batches import LoadedModel, Uplifts, uplift
from idum_service.scoring.users import Users

POLL_SECONDS, TRIM_SECONDS = 0.5, 10
MODELS_KEPT = 16
"""The current model, and those that campaigns began with."""
log = logging.getLogger(__name__)


class Worker:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.store = settings, Store(settings.store)
        self.features = FeatureStore(settings, metrics.count_lookups)
        self.ledger, self._counts = (
            Ledger(self.features.database),
            self.features.database.for_counts(),
        )
        self._models: dict[str | None, LoadedModel] = {}
        self._loading = threading.Lock()
        self._promotion = self.store.promotion()
        self.serving = self.model(self._promotion[0])
        """A request reads this once, so that it never mixes two models."""
        self.serving.monitor.start_afresh(self._promotion[1])
        self.score_sent: Batcher[Users, Uplifts] = Batcher(self._uplift, blocks=False)
        self.score_stored: Batcher[Users, Uplifts] = Batcher(self._uplift)
        """Kept apart, so that the database's delays hold up nobody who sent their features."""
        self.decide: Batcher[requests.CampaignRequest, requests.CampaignAnswer] = Batcher(
            lambda batch: requests.assign(batch, self.ledger, self.features, self.model)
        )

    def model(self, version: str | None) -> LoadedModel:
        """Loaded and tried once, then kept."""
        if serving := self._models.get(version):
            return serving
        with self._loading:
            if version not in self._models:
                scorer = Scorer(self.store.open(version), self.settings.device, threads=1)
                example = scorer.encoder.record(
                    {f.name: f.example for f in scorer.manifest.features}
                )
                scorer(np.array([example], np.float32))
                self._models[version] = LoadedModel(scorer, Monitor(scorer.manifest, self._counts))
                if len(self._models) > MODELS_KEPT:
                    del self._models[
                        next(v for v, model in self._models.items() if model is not self.serving)
                    ]
            return self._models[version]

    def drift(self, version: str | None = None) -> dict[str, Any]:
        """For the current model, since it became current; or for a version that a campaign uses."""
        serving = self.serving
        if version not in (None, serving.scorer.manifest.version):
            serving = self.model(version)
        serving.monitor.flush()
        return serving.monitor.report()

    async def keep_up(self) -> None:
        await asyncio.gather(
            _repeat(self._follow_promotion, "The model was not changed."),
            _repeat(self._flush, "Drift counts are waiting for the database."),
            _repeat(_trim_heap, "Free memory was not given back.", TRIM_SECONDS),
        )

    def close(self) -> None:
        with suppress(DatabaseUnavailable):
            self._flush()
        self._counts.close()
        self.features.close()

    def _uplift(self, batch: Sequence[Users]) -> list[Uplifts | IdumError]:
        return uplift(batch, self.serving, self.features)

    def _follow_promotion(self) -> None:
        """The new model is loaded before the old is dropped, and the old stays if that fails."""
        promotion = version, since = self.store.promotion()
        # A record that is being copied over is empty for a moment.
        if promotion == self._promotion or version is None:
            return
        old = self.serving
        new = self.model(version)
        new.monitor.start_afresh(since)
        self.serving = new
        self._promotion = promotion
        if old is not new:
            old.monitor.start_afresh(None)

    def _flush(self) -> None:
        failure = None
        for serving in list(self._models.values()):
            try:
                serving.monitor.flush()
            except DatabaseUnavailable as error:
                failure = error
        if failure:
            raise failure


def _trim_heap() -> None:
    """glibc keeps the free pages between live blocks, and a mix of requests leaves ever more."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


async def _repeat(job: Callable[[], None], consequence: str, seconds: float = POLL_SECONDS) -> None:
    """No failure ends it, and one that repeats is logged once."""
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
