"""The work behind /uplift and /assign: find each user's features, score them, and answer in
order.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from idum import values
from idum.allocation import allocate
from idum.encoder import Encoder, Record
from idum.errors import IdumError
from idum.scorer import Scorer, Scores
from idum_service import metrics
from idum_service.database import DatabaseUnavailable
from idum_service.monitor import Monitor
from idum_service.schemas import AssignRequest, UpliftRequest, User
from idum_service.users import FeatureStore, Stored


class Serving:
    """A model in use. Whoever it scores is counted."""

    def __init__(self, scorer: Scorer, monitor: Monitor) -> None:
        self.scorer, self.monitor = scorer, monitor

    def score(self, rows: Sequence[list[float]]) -> Scores:
        matrix = np.array(rows, np.float32).reshape(-1, len(self.scorer.encoder.features))
        scores = self.scorer(matrix)
        metrics.count_scored(scores, self.scorer.encoder.unseen(matrix))
        self.monitor.observe(matrix, scores)
        return scores


@dataclass
class Encoded:
    """A request's users. Those who can be scored have a place, a record and a row each."""

    places: list[int] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    rows: list[list[float]] = field(default_factory=list)
    refusals: dict[int, dict[str, str]] = field(default_factory=dict)
    """By place in the request: the `error`, and perhaps a `detail`."""


def uplift(
    requests: Sequence[UpliftRequest], serving: Serving, store: FeatureStore
) -> list[dict[str, Any] | IdumError]:
    """Requests that wait together share one lookup and one scoring. A bad one fails alone."""
    manifest, encoded = (
        serving.scorer.manifest,
        encode_each([r.users for r in requests], serving, store),
    )
    scores = serving.score(
        [row for done in encoded if isinstance(done, Encoded) for row in done.rows]
    )
    rows = zip(scores.baseline.tolist(), scores.uplift.tolist(), scores.ood.tolist(), strict=True)
    scored = (
        {"baseline": baseline, "uplift": dict(zip(manifest.arms, uplifts, strict=True)), "ood": ood}
        for baseline, uplifts, ood in rows
    )

    def answer(users: Sequence[User], done: Encoded) -> dict[str, Any]:
        results = [
            _named(user) | (done.refusals.get(i) or next(scored)) for i, user in enumerate(users)
        ]
        return {"model": manifest.version, "results": results}

    return [
        answer(request.users, done) if isinstance(done, Encoded) else done
        for request, done in zip(requests, encoded, strict=True)
    ]


def assign(request: AssignRequest, serving: Serving, store: FeatureStore) -> dict[str, Any]:
    manifest = serving.scorer.manifest
    request.offers_for(manifest.arms)  # A misspelt arm is refused before any scoring.
    # NUL is in no id, so a user without one cannot collide with a user who has one.
    ids = [user.get("id") or f"\0{i}" for i, user in enumerate(request.users)]
    values.check_distinct(ids)
    (encoded,) = encode_each([request.users], serving, store)
    if isinstance(encoded, IdumError):
        raise encoded
    allocation = allocate(
        manifest, serving.score(encoded.rows), [ids[i] for i in encoded.places], request
    )

    rows, assignments = allocation.assignments.iter_rows(named=True), []
    for i, user in enumerate(request.users):
        if refusal := encoded.refusals.get(i):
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


def encode_each(
    requests: Sequence[Sequence[User]],
    serving: Serving,
    store: FeatureStore,
    skips: Sequence[Container[int]] | None = None,
) -> list[Encoded | IdumError]:
    """`skips` are for campaigns: the places that need no score. They also bypass the cache."""
    by_id = [
        id
        for users in requests
        for user in users
        if user.get("features") is None and (id := user.get("id"))
    ]
    outage = None
    try:
        stored = store.get(by_id, cached=skips is None)
    except DatabaseUnavailable as error:  # Those who sent their features can still be scored.
        stored, outage = {}, error
    encoded: list[Encoded | IdumError] = []
    for users, skip in zip(requests, skips or [()] * len(requests), strict=True):
        try:
            done = _encode(users, serving.scorer.encoder, stored, store, skip)
        except IdumError as error:
            encoded.append(error)
            continue
        if done.refusals and not outage:
            metrics.count_unscored([refusal["error"] for refusal in done.refusals.values()])
        encoded.append(outage if outage and done.refusals else done)
    return encoded


def _encode(
    users: Sequence[User],
    encoder: Encoder,
    stored: Mapping[str, Stored],
    store: FeatureStore,
    skip: Container[int],
) -> Encoded:
    """Bad features in the request fail the request. Bad features in the store fail one user."""
    encoded = Encoded()
    for i, user in enumerate(users):
        if i in skip:
            continue
        sent, id = user.get("features"), user.get("id")
        if sent is None:
            if id is None:
                raise IdumError(f"users[{i}]: Give an id, features, or both.")
            if id not in stored or store.is_stale(stored[id]):
                encoded.refusals[i] = {
                    "error": "stale_features" if id in stored else "unknown_user"
                }
                continue
        try:
            record = encoder.named(stored[id or ""].features if sent is None else sent)
            encoded.rows.append(encoder.record(record))
        except IdumError as error:
            if sent is not None:
                raise IdumError(f"users[{i}]: {error}") from None
            encoded.refusals[i] = {"error": "invalid_features", "detail": str(error)}
        else:
            encoded.places.append(i)
            encoded.records.append(record)
    return encoded
