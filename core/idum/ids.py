"""Users' ids, which mean the same in a file, in the database and in a request."""

from collections.abc import Sequence

import polars as pl

from idum.errors import IdumError, quoted
from idum.values import at_row, labels, scalars

LONGEST_ID = 256
_PLAIN_ID = rf"\A[!-~]{{1,{LONGEST_ID}}}\z"


def user_id(value: object) -> str:
    """An id, kept exactly as it was written. An integer is taken as its digits."""
    text = str(value) if type(value) is int else value
    if not isinstance(text, str) or not text.strip() or len(text) > LONGEST_ID or "\0" in text:
        raise IdumError(f"an id is an integer, or text of 1 to {LONGEST_ID} characters with no NUL")
    return text


def user_ids(column: pl.Series, first_row: int = 1) -> pl.Series:
    """`user_id` for a whole column."""
    ids = labels(column) if column.dtype.is_float() else scalars(column).cast(pl.String)
    # Only ids that are not plainly printable are read one by one.
    plain = ids.str.contains(_PLAIN_ID)
    for row in () if plain.all(ignore_nulls=False) else plain.ne_missing(True).arg_true():
        try:
            user_id(ids[row])
        except IdumError as error:
            raise at_row(column.name, first_row + row, error) from None
    return ids


def check_distinct(ids: Sequence[str] | pl.Series) -> None:
    if len(ids) < 2:
        return
    column = pl.Series(ids, dtype=pl.String)
    if column.n_unique() < len(column):
        repeated = column.filter(column.is_duplicated())[0]
        raise IdumError(f"The id {quoted(repeated)} appears twice. List each user once.")
