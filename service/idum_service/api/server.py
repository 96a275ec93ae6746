"""Start the service, after checking everything that would otherwise fail inside a worker."""

import logging
import os
import socket
from contextlib import closing
from tempfile import TemporaryDirectory

import uvicorn

from idum.bundle.store import Store
from idum.errors import IdumError, quoted
from idum.scoring.scorer import Scorer
from idum.settings import Settings
from idum_service.api.loopback import is_loopback
from idum_service.campaigns import locations
from idum_service.campaigns.lifecycle import has_model
from idum_service.features.store import FeatureStore

log = logging.getLogger(__name__)


def serve(settings: Settings, host: str = "127.0.0.1", port: int = 8000, workers: int = 1) -> None:
    """Run uvicorn until it is stopped."""
    if not settings.keys and not is_loopback(host):
        raise IdumError(
            f"Serving on {quoted(host)} would let other machines read users' features and spend "
            "money. Set IDUM_API_KEYS, or use --host 127.0.0.1."
        )
    store = Store(settings.store)
    if has_model(store):
        Scorer(store.open(), settings.device, threads=1)
    else:
        log.warning("There is no model in %s. Only campaigns can run until there is.", store.root)
    with closing(FeatureStore(settings)) as features:
        if warning := locations.no_campaigns_yet(settings, features.database):
            log.warning("%s", warning)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise IdumError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port."
        ) from None

    with TemporaryDirectory(prefix="idum-metrics-") as metrics_folder:
        # Workers are new processes that read the environment. prometheus-client reads it on import.
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics_folder
        for name, value in settings.model_dump(exclude_none=True, exclude_unset=True).items():
            os.environ[f"IDUM_{name.upper()}"] = str(value)
        uvicorn.run(
            "idum_service.api.app:app_from_environment",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            access_log=False,  # Paths hold users' ids.
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=30,
        )
