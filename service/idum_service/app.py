"""Put the service together."""

import asyncio
import gc
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from idum.errors import Conflict, IdumError, NotFound
from idum.settings import settings
from idum_service.database import DatabaseUnavailable
from idum_service.guard import Guard
from idum_service.openapi import describe
from idum_service.responses import Json, problem
from idum_service.routes import campaigns, scores, status, users
from idum_service.schemas import Problem
from idum_service.worker import Worker

log = logging.getLogger(__name__)


def create_app() -> ASGIApp:
    worker = Worker(settings())

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        following = asyncio.create_task(worker.keep_up())
        # What is loaded by now lives for good, so the collector need not walk it again and again.
        gc.freeze()
        gc.set_threshold(20_000)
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
        responses={"4XX": {"model": Problem}, 503: {"model": Problem}},
        exception_handlers=dict.fromkeys(
            [IdumError, HTTPException, ClientDisconnect, RequestValidationError, Exception],
            _explain,
        ),
    )
    app.state.worker = worker
    for module in (scores, campaigns, users, status):
        app.include_router(module.router)
    needs_key = bool(worker.settings.keys)
    app.openapi = lambda: describe(app, worker.serving.scorer.manifest, needs_key)  # type: ignore[method-assign]
    return Guard(app, worker.settings)


async def _explain(_: Request, error: Exception) -> Json:
    match error:
        case DatabaseUnavailable():
            log.error("%s", error)  # It may name the database's host, so callers do not get it.
            return problem(503, "The database is unavailable.", {"Retry-After": "1"})
        case NotFound() | Conflict():
            return problem(404 if isinstance(error, NotFound) else 409, str(error))
        case RequestValidationError():
            first = error.errors()[0]
            return problem(422, f"{first['loc'][-1]}: {first['msg']}.")
        case IdumError():
            return problem(422, str(error))
        case HTTPException():
            return problem(error.status_code, error.detail, error.headers)
        case ClientDisconnect():
            return problem(400, "The request was cut short.")
    return problem(500, "The service failed. Its log has the cause.")
