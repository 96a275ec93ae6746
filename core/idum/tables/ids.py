"""Users' ids, which mean the same in a file, in the database and in a request.

An id is shown as it was written, and compared in its `canonical` form.
"""

import re
from collections.abc import Sequence

import polars as pl

from idum.errors import IdumError, quoted
from idum.tables.values import at_row, labels, scalars

LONGEST_ID = 256
EXACT_IN_FLOAT64, EXACT_IN_FLOAT32 = 2**53, 2**24
"""From here on, a float stands for more than one whole number."""
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
EMAIL = re.compile(r"[^@\s]+@[^@\s.]+\.[^@\s]+")

_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)\.0*")
_SCIENTIFIC = re.compile(r"-?[0-9]([.,][0-9]+[eE]\+?|[eE]\+)[0-9]+")
_LONG_FLOAT = re.compile(r"-?([0-9]{16,})\.0")
# These pick out, in a whole column at once, the few ids that must be read one by one.
_PLAIN_ID = rf"\A[!-~]{{1,{LONGEST_ID}}}\z"
_MAY_BE_ROUNDED = rf"\A({_SCIENTIFIC.pattern}|{_LONG_FLOAT.pattern})\z"
_MAY_BE_RESPELT = r"[^!-~]|\.0*\z|[A-Z].*[-@]|[-@].*[A-Z]"


def user_id(value: object) -> str:
    """An id as it was written. A whole number is taken as its digits."""
    # Most ids are text that begins with a letter, which no rounded number does.
    if (
        type(value) is str
        and value[:1].isalpha()
        and len(value) <= LONGEST_ID
        and "\0" not in value
    ):
        return value
    if type(value) is float and value.is_integer():
        if abs(value) >= EXACT_IN_FLOAT64:
            raise _rounded(value)
        value = int(value)
    text = id_text(str(value) if type(value) is int else value)
    if not text.isalnum() and _is_rounded(text.strip()):
        raise _rounded(text)
    return text


def id_text(text: object) -> str:
    """Any text that can be stored as an id, even one that has lost digits."""
    if not isinstance(text, str) or not text.strip() or len(text) > LONGEST_ID or "\0" in text:
        raise IdumError(f"an id is an integer, or text of 1 to {LONGEST_ID} characters with no NUL")
    return text


def user_ids(column: pl.Series, first_row: int = 1) -> pl.Series:
    """`user_id` for a whole column."""
    if column.dtype.is_float():
        limit = EXACT_IN_FLOAT32 if column.dtype == pl.Float32 else EXACT_IN_FLOAT64
        for row in (scalars(column).abs() >= limit).arg_true().head(1):
            raise at_row(column.name, first_row + row, _rounded(column[row]))
    ids = labels(column) if column.dtype.is_float() else scalars(column).cast(pl.String)
    plain = ids.str.contains(_PLAIN_ID) & ~ids.str.contains(_MAY_BE_ROUNDED)
    for row in () if plain.all(ignore_nulls=False) else plain.ne_missing(True).arg_true():
        try:
            user_id(ids[row])
        except IdumError as error:
            raise at_row(column.name, first_row + row, error) from None
    return ids


def canonical(id: str) -> str:
    """The one spelling of a user's id.

    It has no spaces around it and no `.0` after a whole number, and a UUID or an e-mail address is
    in lower case. Every other difference, as between `007` and `7`, makes another user.
    """
    if id.isalnum():
        return id
    id = id.strip()
    if "." in id and (whole := _WHOLE_NUMBER.fullmatch(id)):
        return whole[1]
    lower = id.lower()
    return lower if lower != id and (UUID.fullmatch(id) or EMAIL.fullmatch(id)) else id


def canonical_ids(ids: pl.Series) -> pl.Series:
    """`canonical` for a whole column."""
    rows = ids.str.contains(_MAY_BE_RESPELT).arg_true()
    if rows.is_empty():
        return ids
    return ids.clone().scatter(rows, [canonical(id) for id in ids.gather(rows)])


def check_distinct(ids: Sequence[str] | pl.Series, advice: str = "List each user once.") -> None:
    if len(ids) < 2:
        return
    written = pl.Series(ids, dtype=pl.String)
    users = canonical_ids(written)
    if users.n_unique() < len(users):
        first, second = written.filter(users == users.filter(users.is_duplicated())[0])[:2]
        also = "" if first == second else f", once as {quoted(second)}"
        raise IdumError(f"The id {quoted(first)} appears twice{also}. {advice}")


def _is_rounded(text: str) -> bool:
    if long := _LONG_FLOAT.fullmatch(text):
        return int(long[1]) >= EXACT_IN_FLOAT64
    return _SCIENTIFIC.fullmatch(text) is not None


def _rounded(id: object) -> IdumError:
    return IdumError(
        f"the id {quoted(id)} has been through a floating-point number or a spreadsheet, and may "
        "have lost digits. Take the ids from their source again, as text"
    )
