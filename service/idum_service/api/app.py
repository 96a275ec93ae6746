"""Put the service together: the worker, FastAPI's routes, the fast path and the middleware."""

import asyncio
import gc
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from idum.errors import IdumError
from idum.settings import Settings
from idum.settings import settings as read_settings
from idum_service.api.fast_path.endpoints import FastPath
from idum_service.api.middleware import AdmissionMiddleware
from idum_service.api.openapi import describe
from idum_service.api.responses import ERROR_RESPONSES, JsonResponse, error_response
from idum_service.api.routes import campaigns, exclusions, redemptions, status, users
from idum_service.api.worker import Worker

SWITCH_SECONDS = 0.0005
"""How long the event loop waits, at each call to the system, for a thread that is computing."""


def create_app(settings: Settings) -> ASGIApp:
    """The whole service, as one worker process runs it."""
    worker = Worker(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        background_jobs = asyncio.create_task(worker.run_background_jobs())
        # What is loaded by now lives for good, so the collector need not walk it again and again.
        gc.freeze()
        gc.set_threshold(20_000)
        sys.setswitchinterval(SWITCH_SECONDS)
        yield
        background_jobs.cancel()
        worker.close()

    app = FastAPI(
        title="idum",
        summary="Who should get a coupon",
        version=version("idum"),
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
        responses=ERROR_RESPONSES,
        exception_handlers=dict.fromkeys(
            [IdumError, HTTPException, RequestValidationError, Exception], _handle_error
        ),
    )
    app.state.worker = worker
    for module in (campaigns, redemptions, exclusions, users, status):
        app.include_router(module.router)
    needs_key = bool(settings.keys)

    def openapi() -> dict[str, Any]:
        manifest = worker.current_model.scorer.manifest if worker.has_model else None
        return describe(app, manifest, needs_key)

    app.openapi = openapi  # type: ignore[method-assign]
    fast_path = FastPath(worker)
    endpoints = {"/uplift": fast_path.uplift, "/assign": fast_path.assign}
    return AdmissionMiddleware(app, endpoints, settings)


def app_from_environment() -> ASGIApp:
    """The factory for uvicorn, whose workers are new processes and can be given no arguments."""
    return create_app(read_settings())


async def _handle_error(_: Request, error: Exception) -> JsonResponse:
    return error_response(error)
