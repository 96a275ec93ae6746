"""POST /uplift and POST /assign."""

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool

from idum.errors import IdumError
from idum_service import scoring
from idum_service.campaigns.requests import MAILING_USERS, ids_of
from idum_service.responses import Json
from idum_service.routes import answer, worker_of
from idum_service.schemas import (
    AssignAnswer,
    CampaignAnswer,
    CampaignRequest,
    UpliftAnswer,
    UpliftRequest,
    parse,
    parse_assign,
)
from idum_service.worker import Worker

router = APIRouter(tags=["Scores and offers"])
SMALL_BODY = 32_768
"""Parsing this much takes less time than handing it to a thread."""


@router.post("/uplift", response_model=UpliftAnswer)
async def uplift(request: Request) -> Json:
    """Score users: the outcome expected with no offer, and what each arm adds to it."""
    worker = worker_of(request)

    def work(body: bytes) -> object:
        parsed = parse(UpliftRequest, body)
        _check_size(len(parsed.users), worker)
        return scoring.uplift(parsed, worker.serving, worker.features)

    return await answer(request, work)


@router.post("/assign", response_model=AssignAnswer | CampaignAnswer)
async def assign(request: Request) -> Json:
    """Give each user at most one offer: under a `budget`, to the `top_k`, both, or from a `campaign`."""
    worker, body = worker_of(request), await request.body()
    parsed = (
        parse_assign(body)
        if len(body) <= SMALL_BODY
        else await run_in_threadpool(parse_assign, body)
    )
    _check_size(len(parsed.users), worker)
    if not isinstance(parsed, CampaignRequest):
        return await run_in_threadpool(
            lambda: Json(scoring.assign(parsed, worker.serving, worker.features))
        )
    ids_of(parsed)
    if len(parsed.users) <= MAILING_USERS and not parsed.dry_run:
        return Json(await worker.decide(parsed.campaign, parsed))
    result = await worker.decide(object(), parsed)  # A kind of its own, so it holds up no other.
    return await run_in_threadpool(Json, result)


def _check_size(users: int, worker: Worker) -> None:
    if users > (limit := worker.settings.max_users):
        raise IdumError(f"users: At most {limit:,} in one request (IDUM_MAX_USERS); got {users:,}.")
