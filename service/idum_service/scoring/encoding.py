"""Find each user's features, in the request or in the store, and encode them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict

import polars as pl

from idum.allocation.conditions import Fields, RecordFields, TableFields
from idum.arrays import Matrix
from idum.errors import IdumError
from idum.features.encoder import Encoder, Json, read_record
from idum_service.database.connection import DatabaseUnavailable
from idum_service.features.store import FeatureStore, Stored
from idum_service.monitoring import metrics
from idum_service.scoring.users import Users

RefusalCode = Literal["unknown_user", "stale_features", "invalid_features"]


class Refusal(TypedDict):
    """Why a user who was looked up by id cannot be scored."""

    error: RefusalCode
    detail: NotRequired[str]


@dataclass(slots=True)
class Encoded:
    """A request's users as the model's input."""

    users: Users
    indices: Sequence[int]
    """For each row of `matrix`, its user's index in the request."""
    matrix: Matrix
    """[rows, features]: the users who can be scored."""
    objects: Sequence[Json]
    """Each row's features as JSON. Empty if they came as a table."""
    refusals: dict[int, Refusal]
    """By index in the request."""

    def fields(self) -> Fields:
        """All that was sent or stored of the users in `matrix`, and their ids."""
        name = self.users.id_field
        ids = [self.users.ids[i] for i in self.indices]
        if (table := self.users.table) is None:
            records = list(map(read_record, self.objects))
            for record, id in zip(records, ids, strict=True):
                if id is not None:
                    record.setdefault(name, id)
            return RecordFields(records)
        if len(ids) < len(table):
            table = table[list(self.indices)] if ids else table.clear()
        if any(ids) and name not in table.columns:
            table = table.with_columns(pl.Series(name, ids, pl.String))
        return TableFields(table)


def encode_each(
    requests: Sequence[Users],
    encoder: Encoder,
    store: FeatureStore,
    skips: Sequence[Collection[int]] | None = None,
) -> list[Encoded | IdumError]:
    """Encode each request, with one lookup for all. One that fails gets its error as its result.

    A campaign gives `skips`: for each request, the indices of the users who need no score. Its
    lookups bypass the cache.
    """
    outage = None
    try:
        stored = store.get([id for users in requests for id in users.to_look_up], skips is None)
    except DatabaseUnavailable as error:  # Those who sent their features can still be scored.
        stored = {}
        outage = error
    encoded: list[Encoded | IdumError] = []
    for users, skip in zip(requests, skips or [()] * len(requests), strict=True):
        try:
            done = _encode(users, encoder, stored, store, skip)
        except IdumError as error:
            encoded.append(error)
            continue
        if done.refusals and not outage:
            metrics.count_unscored([refusal["error"] for refusal in done.refusals.values()])
        encoded.append(outage if outage and done.refusals else done)
    return encoded


def _encode(
    users: Users,
    encoder: Encoder,
    stored: Mapping[str, Stored],
    store: FeatureStore,
    skip: Collection[int],
) -> Encoded:
    """Bad features in the request fail the request. Bad features in the store fail one user."""
    wanted: Sequence[int] = range(len(users.ids))
    if skip:
        wanted = [i for i in wanted if i not in skip]
    if users.table is not None:
        matrix = encoder.frame(users.table)
        return Encoded(users, wanted, matrix[wanted] if skip else matrix, (), {})
    indices = []
    objects = []
    rows = []
    refusals: dict[int, Refusal] = {}
    for i in wanted:
        features = sent = users.objects[i]
        if features is None:
            user = stored.get(users.ids[i] or "")
            if user is None or store.is_stale(user):
                refusals[i] = {"error": "unknown_user" if user is None else "stale_features"}
                continue
            features = user.features
        try:
            rows.append(encoder.packed(features))
        except IdumError as error:
            if sent is not None:
                raise IdumError(f"users[{i}]: {error}") from None
            refusals[i] = {"error": "invalid_features", "detail": str(error)}
        else:
            indices.append(i)
            objects.append(features)
    return Encoded(users, indices, encoder.matrix(rows), objects, refusals)
