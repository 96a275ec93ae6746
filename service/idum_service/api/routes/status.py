"""What is being served, and whether it is well."""

from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.responses import PlainTextResponse

from idum.bundle.manifest import Manifest
from idum_service.api.routes import worker_of
from idum_service.campaigns.reporting.gauges import campaign_gauges
from idum_service.campaigns.reporting.status import CampaignStatus
from idum_service.database.connection import DatabaseUnavailable
from idum_service.monitoring import metrics
from idum_service.monitoring.gauges import drift_gauges

router = APIRouter(tags=["Status"])


@router.get("/model")
async def model(request: Request) -> Manifest:
    """The manifest of the model in use: its version, features, arms and validation figures."""
    return worker_of(request).serving.scorer.manifest


@router.get("/healthz")
async def health() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@router.get("/readyz")
def readiness(request: Request) -> dict[str, str]:
    """A model is loaded and the database answers. Redis is not needed."""
    with worker_of(request).features.database.reading() as connection:
        connection.execute(sa.select(1))
    return {"status": "ready"}


@router.get("/drift")
def drift(request: Request, model: str | None = None) -> dict[str, Any]:
    """Whether recent users are like those that the model learnt from, over all workers."""
    return worker_of(request).drift(model)


@router.get("/metrics", response_class=PlainTextResponse)
def prometheus(request: Request) -> Response:
    """Prometheus metrics, for all workers together. With the database down, only the counters."""
    worker, gauges = worker_of(request), []
    with suppress(DatabaseUnavailable):
        statuses = [CampaignStatus.of(each, worker.ledger.clock()) for each in worker.ledger.all()]
        gauges = [*drift_gauges(worker.drift()), *campaign_gauges(statuses)]
    return Response(metrics.exposition(gauges), media_type=CONTENT_TYPE_PLAIN_0_0_4)
