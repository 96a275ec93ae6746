"""The work behind /uplift and /assign: find each user's features, score them, and answer in order."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from idum import values
from idum.allocation import allocate
from idum.errors import IdumError
from idum.scorer import Scorer, Scores
from idum_service import metrics
from idum_service.schemas import AssignRequest, UpliftRequest, User
from idum_service.users import FeatureStore

Refusals = dict[int, dict[str, str]]
"""By place in the request: the `error`, and perhaps a `detail`."""


def uplift(request: UpliftRequest, scorer: Scorer, store: FeatureStore) -> dict[str, Any]:
    scores, refusals = _score(request.users, scorer, store)
    arms = scorer.manifest.arms
    rows = zip(scores.baseline.tolist(), scores.uplift.tolist(), scores.ood.tolist(), strict=True)
    scored = (
        {"baseline": baseline, "uplift": dict(zip(arms, uplifts, strict=True)), "ood": ood}
        for baseline, uplifts, ood in rows
    )
    results = [
        _named(user) | (refusals.get(i) or next(scored)) for i, user in enumerate(request.users)
    ]
    return {"model": scorer.manifest.version, "results": results}


def assign(request: AssignRequest, scorer: Scorer, store: FeatureStore) -> dict[str, Any]:
    request.offers_for(scorer.manifest.arms)  # A misspelt arm is refused before any scoring.
    # NUL is in no id, so a user without one cannot collide with a user who has one.
    ids = [user.get("id") or f"\0{i}" for i, user in enumerate(request.users)]
    values.check_distinct(ids)
    scores, refusals = _score(request.users, scorer, store)
    scored_ids = [id for i, id in enumerate(ids) if i not in refusals]
    allocation = allocate(scorer.manifest, scores, scored_ids, request)

    rows, assignments = allocation.assignments.iter_rows(named=True), []
    for i, user in enumerate(request.users):
        if refusal := refusals.get(i):
            row: dict[str, Any] = {
                "offer": None,
                "cost": 0,
                "reason": refusal.pop("error"),
                **refusal,
            }
        elif (row := next(rows))["offer"] is None:
            del row["uplift"]
        assignments.append(_named(user) | row)
    return allocation.summary() | {"assignments": assignments}


def _named(user: User) -> dict[str, Any]:
    return {"id": id} if (id := user.get("id")) else {}


def _score(users: Sequence[User], scorer: Scorer, store: FeatureStore) -> tuple[Scores, Refusals]:
    """Bad features in the request fail the request. Bad features in the store fail one user."""
    stored = store.get(
        [id for user in users if user.get("features") is None and (id := user.get("id"))]
    )
    matrix = np.empty((len(users), len(scorer.encoder.features)), np.float32)
    refusals: Refusals = {}
    for i, user in enumerate(users):
        features, id = user.get("features"), user.get("id")
        if features is None:
            if id is None:
                raise IdumError(f"users[{i}]: Give an id, features, or both.")
            if id not in stored or store.is_stale(stored[id]):
                refusals[i] = {"error": "stale_features" if id in stored else "unknown_user"}
                continue
        try:
            matrix[i - len(refusals)] = scorer.encoder.record(
                stored[id or ""].features if features is None else features
            )
        except IdumError as error:
            if features is not None:
                raise IdumError(f"users[{i}]: {error}") from None
            refusals[i] = {"error": "invalid_features", "detail": str(error)}
    matrix = matrix[: len(users) - len(refusals)]
    scores = scorer(matrix)
    metrics.count_scored(
        scores, scorer.encoder.unseen(matrix), [r["error"] for r in refusals.values()]
    )
    return scores, refusals
