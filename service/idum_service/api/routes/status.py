"""What is being served, and whether it is well."""

from contextlib import suppress

import sqlalchemy as sa
from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.responses import PlainTextResponse

from idum.bundle.manifest import Manifest
from idum_service.api.routing import CurrentWorker, JsonRoute
from idum_service.api.schemas.status import Health, Readiness
from idum_service.campaigns.reporting.effect_report import WatchedDrift, effects, with_effect
from idum_service.campaigns.reporting.gauges import campaign_gauges, effect_gauges
from idum_service.campaigns.reporting.status import CampaignStatus
from idum_service.database.connection import DatabaseUnavailable
from idum_service.monitoring import metrics
from idum_service.monitoring.gauges import drift_gauges

router = APIRouter(tags=["Status"], route_class=JsonRoute)


@router.get("/model")
async def model(worker: CurrentWorker) -> Manifest:
    """The manifest of the model in use: its version, features, arms and validation figures."""
    return worker.current_model.scorer.manifest


@router.get("/healthz")
async def health() -> Health:
    """The process answers."""
    return Health(status="ok")


@router.get("/readyz")
def readiness(worker: CurrentWorker) -> Readiness:
    """The database answers. Redis is not needed, and campaigns run with no model."""
    with worker.features.database.reading() as connection:
        connection.execute(sa.select(1))
    return Readiness(status="ready")


@router.get("/drift")
def drift(worker: CurrentWorker, model: str | None = None) -> WatchedDrift:
    """Whether recent users are like those in training, and offers still have their effect."""
    report = worker.drift(model)
    manifest = worker.model(report["model"]).scorer.manifest
    return with_effect(report, manifest, worker.ledger.all(), worker.ledger.clock())


@router.get("/metrics", response_class=PlainTextResponse)
def prometheus(worker: CurrentWorker) -> Response:
    """Prometheus metrics, for all workers together. With the database down, only the counters."""
    gauges = []
    with suppress(DatabaseUnavailable):
        now = worker.ledger.clock()
        campaigns = worker.ledger.all()
        statuses = [CampaignStatus.of(campaign, now) for campaign in campaigns]
        gauges = [*campaign_gauges(statuses), *effect_gauges(effects(campaigns, now))]
        if worker.has_model:
            gauges += drift_gauges(drift(worker))
    return Response(metrics.exposition(gauges), media_type=CONTENT_TYPE_PLAIN_0_0_4)
