"""POST /uplift and POST /assign. The guard calls them directly.

A small request is read on the event loop and joins a batch. A large one is done alone, in a
thread, so that it holds up no small one. Both go through the same functions.
"""

from collections.abc import Sequence
from functools import partial
from typing import TypeVar

import polars as pl
from anyio import CapacityLimiter, to_thread
from starlette.responses import Response

from idum.allocation import Rule
from idum_service.api.fast_path import json_bodies
from idum_service.api.responses import Json, arrow
from idum_service.api.schemas import FromCampaign, parse_rule
from idum_service.api.worker import Worker
from idum_service.campaigns.assignment.requests import (
    MAILING_USERS,
    CampaignAnswer,
    CampaignRequest,
)
from idum_service.scoring import batches
from idum_service.scoring.users import ARROW, RawRequest, Users

SMALL_BODY = 32_768
"""Reading this much takes less time than handing it to a thread."""
LARGE_BODY = 2**22
THREADS = 8
ASSIGNMENT = pl.Schema(
    {
        "id": pl.String,
        "offer": pl.String,
        "cost": pl.Float64,
        "uplift": pl.Float64,
        "reason": pl.String,
        "detail": pl.String,
        "new": pl.Boolean,
    }
)
Result = TypeVar("Result")


class Scores:
    def __init__(self, worker: Worker) -> None:
        self._worker, self._limit = worker, worker.settings.max_users
        self._aside = partial(to_thread.run_sync, limiter=CapacityLimiter(THREADS))
        # Work that only computes is done in turn: side by side, it would fight over the cache.
        self._in_turn = partial(to_thread.run_sync, limiter=CapacityLimiter(1))

    async def uplift(self, call: RawRequest) -> Response:
        """Score users: the outcome expected with no offer, and what each arm adds to it."""
        if len(call.body) > LARGE_BODY:
            return await self._aside(lambda: self._uplift(call, self._read_uplift(call)))
        read = self._read_uplift(call) if _small(call) else await self._in_turn(self._compute, call)
        if isinstance(read, Response):
            return read
        if len(read) > MAILING_USERS:
            return await self._aside(self._uplift, call, read)
        batcher = self._worker.score_stored if read.to_look_up else self._worker.score_sent
        return _scores(call, await batcher(None, read))

    async def assign(self, call: RawRequest) -> Response:
        """Give each user at most one offer: by `budget`, to the `top_k`, or from a `campaign`."""
        if not _small(call):
            return await self._aside(lambda: self._assign(call, *self._read_assign(call)))
        users, rule = self._read_assign(call)
        if isinstance(rule, Rule) or rule.dry_run or rule.reconsider or len(users) > MAILING_USERS:
            return await self._aside(self._assign, call, users, rule)
        request = CampaignRequest(users, rule.campaign, allow_unmatched=rule.allow_unmatched)
        return _decisions(call, await self._worker.decide(rule.campaign, request))

    def _compute(self, call: RawRequest) -> Response | Users:
        """The answer; or the users, if that would mean waiting for the database."""
        users = self._read_uplift(call)
        return users if users.to_look_up else self._uplift(call, users)

    def _uplift(self, call: RawRequest, users: Users) -> Response:
        return _scores(call, _only(self._worker.score_sent.work([users])))

    def _assign(self, call: RawRequest, users: Users, rule: Rule | FromCampaign) -> Response:
        worker = self._worker
        if isinstance(rule, FromCampaign):
            request = CampaignRequest(users, **dict(rule))
            return _decisions(call, _only(worker.decide.work([request])))
        summary, rows = batches.assign(users, rule, worker.serving, worker.features)
        if call.wants_arrow:
            return arrow(summary, rows)
        assignments = [
            {key: value for key, value in row.items() if value is not None or key == "offer"}
            for row in rows.iter_rows(named=True)
        ]
        return Json(summary | {"assignments": assignments})

    def _read_uplift(self, call: RawRequest) -> Users:
        if call.media_type != ARROW:
            return json_bodies.read_uplift(call.body, self._limit)
        return self._read_arrow(call, call.parameters("id").get("id"))

    def _read_assign(self, call: RawRequest) -> tuple[Users, Rule | FromCampaign]:
        if call.media_type != ARROW:
            return json_bodies.read_assign(call.body, self._limit)
        given = call.parameters("id", "rule")
        rule = parse_rule(given.get("rule", "{}").encode())
        return self._read_arrow(call, given.get("id")), rule

    def _read_arrow(self, call: RawRequest, id: str | None) -> Users:
        from idum_service.api.fast_path.arrow_bodies import (
            read_arrow,  # pyarrow would slow every start.
        )

        return read_arrow(call.body, id, self._worker.serving.scorer.encoder.names, self._limit)


def _small(call: RawRequest) -> bool:
    return len(call.body) <= SMALL_BODY and call.media_type != ARROW


def _only(results: Sequence[Result | Exception]) -> Result:
    if isinstance(results[0], Exception):
        raise results[0]
    return results[0]


def _scores(call: RawRequest, uplifts: batches.Uplifts) -> Response:
    if call.wants_arrow:
        return arrow({"model": uplifts.manifest.version}, uplifts.table())
    return Json({"model": uplifts.manifest.version, "results": uplifts.results()})


def _decisions(call: RawRequest, answer: CampaignAnswer) -> Response:
    if not call.wants_arrow:
        return Json(answer)
    new = set(answer["new"])
    rows = [
        {**row, "cost": float(row["cost"]), "new": row["id"] in new}
        for row in answer["assignments"]
    ]
    summary = {key: value for key, value in answer.items() if key not in ("new", "assignments")}
    return arrow(summary, pl.DataFrame(rows, ASSIGNMENT))
