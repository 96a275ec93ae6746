"""POST /uplift and POST /assign."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool

from idum.errors import IdumError
from idum_service import scoring
from idum_service.batcher import Batcher
from idum_service.campaigns.requests import MAILING_USERS, check_ids
from idum_service.responses import Json
from idum_service.routes import worker_of
from idum_service.schemas import (
    AssignAnswer,
    AssignRequest,
    CampaignAnswer,
    CampaignRequest,
    UpliftAnswer,
    UpliftRequest,
    parse,
    parse_assign,
)

router = APIRouter(tags=["Scores and offers"])
SMALL_BODY = 32_768
"""Parsing this much takes less time than handing it to a thread."""
Parsed = TypeVar("Parsed", bound=UpliftRequest | AssignRequest | CampaignRequest)


@router.post("/uplift", response_model=UpliftAnswer)
async def uplift(request: Request) -> Json:
    """Score users: the outcome expected with no offer, and what each arm adds to it."""
    parsed = await _read(request, lambda body: parse(UpliftRequest, body))
    # Those who need the database are kept apart, so that its delays hold up nobody else.
    inline = all(user.get("features") is not None for user in parsed.users)
    return await _batched(worker_of(request).score, inline, parsed)


@router.post("/assign", response_model=AssignAnswer | CampaignAnswer)
async def assign(request: Request) -> Json:
    """Give each user at most one offer: under a `budget`, to the `top_k`, or from a `campaign`."""
    worker, parsed = worker_of(request), await _read(request, parse_assign)
    if not isinstance(parsed, CampaignRequest):
        return await run_in_threadpool(
            lambda: Json(scoring.assign(parsed, worker.serving, worker.features))
        )
    check_ids(parsed)
    return await _batched(worker.decide, object() if parsed.dry_run else parsed.campaign, parsed)


async def _read(request: Request, parser: Callable[[bytes], Parsed]) -> Parsed:
    body, limit = await request.body(), worker_of(request).settings.max_users
    parsed = parser(body) if len(body) <= SMALL_BODY else await run_in_threadpool(parser, body)
    if (users := len(parsed.users)) > limit:
        raise IdumError(f"users: At most {limit:,} in one request (IDUM_MAX_USERS); got {users:,}.")
    return parsed


async def _batched(batcher: Batcher[Parsed, Any], kind: Hashable, parsed: Parsed) -> Json:
    """A large request is a kind of its own, so that it holds up no small one."""
    if len(parsed.users) <= MAILING_USERS:
        return Json(await batcher(kind, parsed))
    return await run_in_threadpool(Json, await batcher(object(), parsed))
