"""What one worker holds: the settings, the feature store, and the store's current model."""

import asyncio
import logging

from starlette.concurrency import run_in_threadpool

from idum.errors import IdumError
from idum.scorer import Scorer
from idum.settings import Settings
from idum.store import Store
from idum_service import metrics
from idum_service.users import FeatureStore

POLL_SECONDS = 1.0
log = logging.getLogger(__name__)


class Worker:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.features = FeatureStore(settings, metrics.count_lookups)
        self._store = Store(settings.store)
        self._version = self._store.current()
        self.scorer = self._load(self._version)
        """A request reads this once, so that it never mixes two models."""

    async def follow_promotions(self) -> None:
        """Load a newly promoted model before dropping the old one, which stays if the load fails."""
        reported = None
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                version = await run_in_threadpool(self._store.current)
                if version != self._version:
                    self.scorer = await run_in_threadpool(self._load, version)
                    self._version = version
            except (IdumError, OSError) as error:
                if str(error) != reported:
                    log.error("Still serving %s. %s", self.scorer.manifest.version, error)
                reported = str(error)

    def _load(self, version: str | None) -> Scorer:
        return Scorer(self._store.open(version), self.settings.device, threads=1)
