"""What is being served, and whether it is well."""

import sqlalchemy as sa
from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.responses import PlainTextResponse

from idum.bundle import Manifest
from idum_service import metrics
from idum_service.routes import worker_of

router = APIRouter(tags=["Status"])


@router.get("/model")
async def model(request: Request) -> Manifest:
    """The manifest of the model in use: its version, features, arms and validation figures."""
    return worker_of(request).scorer.manifest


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


@router.get("/metrics", response_class=PlainTextResponse)
def prometheus() -> Response:
    """Prometheus metrics, for all workers together."""
    return Response(metrics.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
