"""The routes. Each parses, makes one call, and formats."""

from collections.abc import Callable
from typing import Any

from fastapi import Request
from starlette.concurrency import run_in_threadpool

from idum_service.api.responses import Json
from idum_service.api.worker import Worker


def worker_of(request: Request) -> Worker:
    return request.app.state.worker


async def answer(request: Request, work: Callable[[bytes], Any]) -> Json:
    """Parse, work and encode off the event loop, so that a large request does not stop the rest."""
    body = await request.body()
    return await run_in_threadpool(lambda: Json(work(body)))
