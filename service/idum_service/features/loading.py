"""Load a table of users into the feature store."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import polars as pl
import polars.selectors as cs

from idum.errors import IdumError, quoted
from idum.features.schema import holds_categories
from idum.settings import settings
from idum.tables import Source, Table, as_json, values
from idum.tables.ids import canonical_ids, check_distinct, user_ids
from idum_service.database.joins import check_near_misses
from idum_service.features.store import FeatureStore, absent, some_stored

CHUNK_USERS = 5_000


@dataclass(frozen=True)
class Loaded:
    """What `load_features` did."""

    users: int
    cache_informed: bool
    """False if Redis was down, and may serve older features until they expire."""
    doubts: list[str]
    """For each column of numbers with something else among them, the first such value."""


def load_features(
    users: Source | Table,
    *,
    id: str,
    database_url: str | None = None,
    redis_url: str | None = None,
    allow_unmatched: bool = False,
    progress: Callable[[str], None] = lambda _: None,
) -> Loaded:
    """Replace the features of every user in the table; other users keep theirs.

    The whole table is checked before anything is written. It is then committed in chunks, so that
    a running service is not held up, and a load that was cut short can simply be run again.
    """
    table = Table.of(users, id)
    column = table.column(id)
    if len(table.columns) == 1:
        raise IdumError(f"{table.name} has no features, only the column {quoted(column)}.")
    parts = []
    doubts: dict[str, str] = {}
    for row, batch in table.batches():
        parts.append(user_ids(batch[column], row))
        doubts = _check(batch.drop(cs.by_name(column)), row) | doubts
    ids = pl.concat(parts)
    check_distinct(ids)

    informed = True
    with closing(FeatureStore(settings(database_url=database_url, redis_url=redis_url))) as store:
        if not allow_unmatched:
            _check_spelling(store, ids)
        for row, batch in table.batches(CHUNK_USERS):
            objects = as_json(batch.drop(cs.by_name(column)))
            informed &= store.put(dict(zip(ids.slice(row - 1, len(batch)), objects, strict=True)))
            progress(f"Stored {row - 1 + len(batch):,} of {len(ids):,} users")
    return Loaded(len(ids), informed, list(doubts.values()))


def _check_spelling(store: FeatureStore, ids: pl.Series) -> None:
    """Refuse ids that nearly spell stored ones: they would leave the old features in use."""
    with store.database.reading() as connection:
        known = pl.Series(some_stored(connection), dtype=pl.String)
        passed_over = known.filter(~known.is_in(canonical_ids(ids).implode())).to_list()
        if passed_over:
            given = ids.to_list()
            check_near_misses(given, absent(connection, given), passed_over, "the feature store")


def _check(features: pl.DataFrame, first_row: int) -> dict[str, str]:
    """Refuse a list, or an infinity, which JSON would turn into a missing value.

    A word among numbers is only a doubt, since a model may read that column as categories.
    """
    doubts = {}
    for feature in features:
        if feature.dtype.is_float():
            values.numbers(feature, first_row)
        elif feature.dtype != pl.String:
            values.labels(feature)
        else:
            try:
                values.numbers(feature, first_row)
            except IdumError as error:
                if not holds_categories(feature.alias("cells")):
                    doubts[feature.name] = str(error)
    return doubts
