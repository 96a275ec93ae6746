"""The two endpoints, and where each request's work is done.

A small request is read on the event loop and joins a batch. A large one is done alone, in a
thread, so that it holds up no small one. Both go through the same functions.
"""

from collections.abc import Sequence
from functools import partial

from anyio import CapacityLimiter, to_thread
from starlette.responses import Response

from idum.allocation import Rule
from idum.errors import IdumError
from idum_service.api.fast_path import json_bodies
from idum_service.api.fast_path.batcher import Batcher
from idum_service.api.fast_path.formatting import (
    allocation_response,
    campaign_response,
    uplift_response,
)
from idum_service.api.media_types import ARROW
from idum_service.api.raw_request import RawRequest
from idum_service.api.schemas.scores import FromCampaign
from idum_service.api.worker import Worker
from idum_service.campaigns.assignment import requests
from idum_service.campaigns.assignment.requests import MAILING_USERS, CampaignRequest
from idum_service.scoring import batches
from idum_service.scoring.batches import sole_result
from idum_service.scoring.results import Uplifts
from idum_service.scoring.users import Users

SMALL_BODY_BYTES = 32_768
"""Reading this much takes less time than handing it to a thread."""
LARGE_BODY_BYTES = 2**22
THREADS = 8


class FastPath:
    """One worker's /uplift and /assign, with the batches and threads that they use."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._max_users = worker.settings.max_users
        # Kept apart, so that the database's delays hold up nobody who sent their features.
        self._score_sent: Batcher[Users, Uplifts] = Batcher(self._score, blocks=False)
        self._score_stored: Batcher[Users, Uplifts] = Batcher(self._score)
        self._decide_batched = Batcher(self._decide)
        self._in_thread = partial(to_thread.run_sync, limiter=CapacityLimiter(THREADS))
        # Work that only computes is done in turn: side by side, it would fight over the cache.
        self._in_turn = partial(to_thread.run_sync, limiter=CapacityLimiter(1))

    async def uplift(self, request: RawRequest) -> Response:
        """Score users: the outcome expected with no offer, and what each arm adds to it."""
        if len(request.body) > LARGE_BODY_BYTES:
            return await self._in_thread(
                lambda: self._uplift_alone(request, self._read_uplift(request))
            )
        if _is_small(request):
            users = self._read_uplift(request)
        else:
            result = await self._in_turn(self._uplift_unless_stored, request)
            if isinstance(result, Response):
                return result
            users = result
        if len(users) > MAILING_USERS:
            return await self._in_thread(self._uplift_alone, request, users)
        batcher = self._score_stored if users.to_look_up else self._score_sent
        return uplift_response(request, await batcher(None, users))

    async def assign(self, request: RawRequest) -> Response:
        """Give each user at most one offer: by `budget`, to the `top_k`, or from a `campaign`."""
        if not _is_small(request):
            return await self._in_thread(
                lambda: self._assign_alone(request, *self._read_assign(request))
            )
        users, rule = self._read_assign(request)
        if isinstance(rule, Rule) or rule.dry_run or rule.reconsider or len(users) > MAILING_USERS:
            return await self._in_thread(self._assign_alone, request, users, rule)
        job = CampaignRequest(users, rule.campaign, allow_unmatched=rule.allow_unmatched)
        return campaign_response(request, await self._decide_batched(rule.campaign, job))

    def _score(self, batch: Sequence[Users]) -> list[Uplifts | IdumError]:
        return batches.uplift(batch, self._worker.current_model, self._worker.features)

    def _decide(self, batch: Sequence[CampaignRequest]) -> list[requests.Result]:
        worker = self._worker
        return requests.assign(batch, worker.ledger, worker.features, worker.model)

    def _uplift_unless_stored(self, request: RawRequest) -> Response | Users:
        """The response; or only the users, if scoring them would mean waiting for the database."""
        users = self._read_uplift(request)
        return users if users.to_look_up else self._uplift_alone(request, users)

    def _uplift_alone(self, request: RawRequest, users: Users) -> Response:
        return uplift_response(request, sole_result(self._score([users])))

    def _assign_alone(
        self, request: RawRequest, users: Users, rule: Rule | FromCampaign
    ) -> Response:
        if isinstance(rule, FromCampaign):
            job = CampaignRequest(users, **dict(rule))
            return campaign_response(request, sole_result(self._decide([job])))
        allocation = batches.assign(users, rule, self._worker.current_model, self._worker.features)
        return allocation_response(request, allocation)

    def _read_uplift(self, request: RawRequest) -> Users:
        if request.media_type != ARROW:
            return json_bodies.read_uplift(request.body, self._max_users)
        return self._read_arrow(request, request.parameters("id").get("id"))

    def _read_assign(self, request: RawRequest) -> tuple[Users, Rule | FromCampaign]:
        if request.media_type != ARROW:
            return json_bodies.read_assign(request.body, self._max_users)
        query = request.parameters("id", "rule")
        rule = json_bodies.read_rule(query.get("rule", "{}").encode())
        return self._read_arrow(request, query.get("id")), rule

    def _read_arrow(self, request: RawRequest, id_column: str | None) -> Users:
        # Imported here, since pyarrow would slow every start.
        from idum_service.api.fast_path.arrow_bodies import read_arrow

        worker = self._worker
        features = worker.current_model.scorer.encoder.names if worker.has_model else ()
        return read_arrow(request.body, id_column, features, self._max_users)


def _is_small(request: RawRequest) -> bool:
    return len(request.body) <= SMALL_BODY_BYTES and request.media_type != ARROW
