"""Put the service together."""

import asyncio
import gc
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from idum.errors import IdumError
from idum.settings import settings
from idum_service.api.fast_path import endpoints
from idum_service.api.middleware import AdmissionMiddleware
from idum_service.api.openapi import describe
from idum_service.api.responses import Json, explain
from idum_service.api.routes import campaigns, status, users
from idum_service.api.worker import Worker

SWITCH_SECONDS = 0.0005
"""How long the event loop waits, at each call to the system, for a thread that is computing."""


def create_app() -> ASGIApp:
    worker = Worker(settings())

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        following = asyncio.create_task(worker.keep_up())
        # What is loaded by now lives for good, so the collector need not walk it again and again.
        gc.freeze()
        gc.set_threshold(20_000)
        sys.setswitchinterval(SWITCH_SECONDS)
        yield
        following.cancel()
        worker.close()

    app = FastAPI(
        title="idum",
        summary="Who should get a coupon",
        version=version("idum"),
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers=dict.fromkeys(
            [IdumError, HTTPException, RequestValidationError, Exception],
            _explain,
        ),
    )
    app.state.worker = worker
    for module in (campaigns, users, status):
        app.include_router(module.router)
    needs_key = bool(worker.settings.keys)
    app.openapi = lambda: describe(app, worker.serving.scorer.manifest, needs_key)  # type: ignore[method-assign]
    direct = endpoints.Scores(worker)
    return AdmissionMiddleware(
        app, {"/uplift": direct.uplift, "/assign": direct.assign}, worker.settings
    )


async def _explain(_: Request, error: Exception) -> Json:
    return explain(error)
