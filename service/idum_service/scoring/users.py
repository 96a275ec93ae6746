"""The users of one request, before their features are looked up or encoded."""

from collections.abc import Sequence

import polars as pl

from idum.errors import IdumError
from idum.features.encoder import Json

ID = "id"


class Users:
    """Each user's id, if given, and features: as a JSON object each, or all as one `table`.

    A user whose object is None is looked up in the feature store by id. To a rule's conditions
    the id is one more field, named `id_field`.
    """

    def __init__(
        self,
        ids: Sequence[str | None],
        objects: Sequence[Json | None] = (),
        table: pl.DataFrame | None = None,
        id_field: str = ID,
    ) -> None:
        self.ids = ids
        self.objects = objects
        self.table = table
        self.id_field = id_field
        self.to_look_up = [ids[i] or "" for i, sent in enumerate(objects) if sent is None]

    def __len__(self) -> int:
        return len(self.ids)


def check_count(users: int, limit: int) -> None:
    if users > limit:
        raise IdumError(f"users: At most {limit:,} in one request (IDUM_MAX_USERS).")
