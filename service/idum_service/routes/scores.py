"""POST /uplift and POST /assign."""

from collections.abc import Callable
from typing import Any, TypeVar

from fastapi import APIRouter, Request

from idum.errors import IdumError
from idum.scorer import Scorer
from idum_service import scoring
from idum_service.responses import Json
from idum_service.routes import answer, worker_of
from idum_service.schemas import AssignAnswer, AssignRequest, UpliftAnswer, UpliftRequest, parse
from idum_service.users import FeatureStore

router = APIRouter(tags=["Scores and offers"])
Body = TypeVar("Body", UpliftRequest, AssignRequest)


@router.post("/uplift", response_model=UpliftAnswer)
async def uplift(request: Request) -> Json:
    """Score users: the outcome expected with no offer, and what each arm adds to it."""
    return await _handle(request, UpliftRequest, scoring.uplift)


@router.post("/assign", response_model=AssignAnswer)
async def assign(request: Request) -> Json:
    """Give each user at most one offer, under a `budget`, to the `top_k`, or both."""
    return await _handle(request, AssignRequest, scoring.assign)


async def _handle(
    request: Request, shape: type[Body], job: Callable[[Body, Scorer, FeatureStore], Any]
) -> Json:
    worker = worker_of(request)

    def work(body: bytes) -> Any:
        parsed, limit = parse(shape, body), worker.settings.max_users
        if len(parsed.users) > limit:
            raise IdumError(
                f"users: At most {limit:,} in one request (IDUM_MAX_USERS); got {len(parsed.users):,}."
            )
        return job(parsed, worker.scorer, worker.features)

    return await answer(request, work)
