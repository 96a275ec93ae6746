"""What every route shares: the worker that it is given, and how its JSON is read and written."""

import inspect
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from idum_service.api.bodies import parse_body
from idum_service.api.responses import JsonResponse
from idum_service.api.worker import Worker


async def _worker(request: Request) -> Worker:
    return request.app.state.worker


CurrentWorker = Annotated[Worker, Depends(_worker)]


class JsonRoute(APIRoute):
    """A route whose parameter `body`, if it has one, is a pydantic model.

    FastAPI alone would decode a body of any size on the event loop, which stops every other
    request, and would write money as text. Here `parse_body` reads the body in a thread, and
    `JsonResponse` writes the result.
    """

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        self._body = inspect.signature(endpoint).parameters.get("body")
        super().__init__(path, _returning_response(endpoint), **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        parameter = self._body
        if parameter is None:
            return handle

        async def parse_then_handle(request: Request) -> Response:
            body = await request.body()
            if body or parameter.default is parameter.empty:
                parsed = await run_in_threadpool(parse_body, parameter.annotation, body)
                request = _ParsedRequest(request, body, parsed)
            return await handle(request)

        return parse_then_handle


class _ParsedRequest(Request):
    """Gives FastAPI the finished model as the request's JSON. pydantic does not check it again."""

    def __init__(self, request: Request, body: bytes, parsed: BaseModel) -> None:
        super().__init__(request.scope, request.receive)
        self._sent = body
        self._parsed = parsed

    async def body(self) -> bytes:
        return self._sent

    async def json(self) -> BaseModel:
        return self._parsed


def _returning_response(endpoint: Callable[..., Any]) -> Callable[..., Any]:
    """The endpoint with its result encoded. FastAPI still sees its signature, for OpenAPI."""

    @wraps(endpoint)
    def in_thread(**arguments: Any) -> Response | None:
        return _encoded(endpoint(**arguments))

    @wraps(endpoint)
    async def on_event_loop(**arguments: Any) -> Response | None:
        return _encoded(await endpoint(**arguments))

    return on_event_loop if inspect.iscoroutinefunction(endpoint) else in_thread


def _encoded(result: object) -> Response | None:
    return result if result is None or isinstance(result, Response) else JsonResponse(result)
