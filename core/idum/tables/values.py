"""What one value means. The rules are the same in a file, in the feature store and in a request."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import date
from decimal import Decimal
from numbers import Real

import numpy as np
import polars as pl

from idum.arrays import Floats, Matrix
from idum.errors import IdumError, quoted
from idum.tables import dates

LARGEST = float(np.finfo(np.float32).max)
MOST_SPELLINGS = 10_000
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "\\n"})
TRUTH = dict.fromkeys(("true", "yes", "t", "y"), 1.0) | dict.fromkeys(
    ("false", "no", "f", "n"), 0.0
)

_CURRENCY = re.compile(r"^([-+]?)\s*[$€£¥₹]\s*|\s*[$€£¥₹]$")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([,' ]\d{3})+(\.\d+)?")
_OWED = re.compile(r"(?:[$€£¥₹] ?)?\( ?([\d.,' $€£¥₹]+?) ?\)(?: ?[$€£¥₹])?|([\d,' $€£¥₹]*\.\d+)-")
"""A negative amount as accountants write it: (30.00), or 30.00-."""
_WORD_BREAK = re.compile(r"(?<=[^\W_])[ _.-]+(?=[^\W\d_])|(?<=[^\W\d_])[ _.-]+(?=\d)")
_LABEL_END = re.compile(r"(?<=[^\W\d_])\.$")
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


def folded(text: str) -> str:
    """The form in which two spellings of one name or label are compared."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def name_key(name: str) -> str:
    """The same for `user_id`, `User Id` and `userId`. What parts two digits is kept."""
    return _WORD_BREAK.sub("", folded(name)).replace(" ", "_")


def names_like(name: str, names: Sequence[str]) -> list[str]:
    """The closest spellings: itself; else those in another case or spacing; else by `name_key`."""
    if name in names:
        return [name]
    for form in (folded, name_key):
        wanted = form(name)
        if alike := [other for other in names if form(other) == wanted]:
            return alike
    return []


def loosely(label: str) -> str:
    """`folded`, for a label: without the ".0" of a whole number, a full stop or padding."""
    return _LABEL_END.sub("", folded(label.rstrip("\0"))).removesuffix(".0")


def number(value: object) -> float:
    """A value of a numeric feature: NaN if missing, 1 or 0 for yes or no, days for a date."""
    if type(value) is float and abs(value) <= LARGEST:
        return value
    if value is None:
        return math.nan
    if isinstance(value, str | date):
        result = _spelled(str(value))
        if math.isnan(result):
            return result
    elif isinstance(value, Real | Decimal):
        result = float(value) if abs(value) <= LARGEST else math.inf  # type: ignore[operator]
    else:
        raise IdumError(f"{quoted(value)} is not a number")
    if not abs(result) <= LARGEST:
        raise IdumError(f"{quoted(value)} is not a finite number below 3.4e38")
    return result


def _spelled(text: str) -> float:
    if _PLAIN_NUMBER.fullmatch(text):
        return float(text)
    plain = folded(text).replace("\N{MINUS SIGN}", "-")
    if plain in MISSING:
        return math.nan
    if plain in TRUTH:
        return TRUTH[plain]
    if owed := _OWED.fullmatch(plain):
        plain = f"-{owed[1] or owed[2]}"
    plain = _CURRENCY.sub(r"\1", plain)
    if _THOUSANDS.fullmatch(plain):
        plain = re.sub("[,' ]", "", plain)
    try:
        if (days := dates.days(plain)) is not None:
            return days
        if "_" not in plain:  # Python would read the label "1_2" as twelve.
            return float(plain)
    except IdumError:
        raise
    except ValueError:
        pass
    if re.match(dates.DAY_OR_MONTH_FIRST, plain):
        raise IdumError(f"{quoted(text)} is in a form that may put the day or the month first")
    raise IdumError(f"{quoted(text)} is not a number")


def is_date(value: object) -> bool:
    return isinstance(value, date | str) and any(
        p.fullmatch(folded(str(value))) for p in dates.FORMS
    )


def days(value: object) -> float:
    """`number`, for a feature that training saw as dates."""
    result = number(value)
    if dates.SERIAL_DAYS[0] <= result <= dates.SERIAL_DAYS[1] and not is_date(value):
        raise IdumError(f"{quoted(value)} looks like a spreadsheet's count of days. Write the date")
    return result


def moment(value: object) -> float:
    """`days`, where only a date or a gap will do."""
    result = number(value)
    if not (math.isnan(result) or is_date(value)):
        raise IdumError(f"{quoted(value)} is not a date")
    return result


def label(value: object) -> str | None:
    """A category, arm or environment as text; None if missing. The number 7.0 is "7"."""
    if isinstance(value, str):
        return value.strip() or None
    if value is None:
        return None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        if not math.isfinite(value):
            raise IdumError(f"{quoted(value)} is not a finite number")
        return str(int(value)) if value.is_integer() else repr(value)
    if isinstance(value, int | Decimal | date):
        return str(value)
    raise IdumError(f"{quoted(value)} is neither text nor a number")


def numbers(
    column: pl.Series, first_row: int = 1, reader: Callable[[object], float] = number
) -> Floats:
    """`reader` for a whole column. Only what is not a plain number is read value by value."""
    column = scalars(column)
    if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        column = column.cast(pl.String)
    result = column.cast(pl.Float64, strict=False).to_numpy(writable=True)
    largest: dict[object, float] = {days: dates.SERIAL_DAYS[0] - 1, moment: -1}
    plain = np.abs(result) <= largest.get(reader, LARGEST)
    odd = np.flatnonzero(~plain & column.is_not_null().to_numpy())
    read: dict[object, float] = {}
    for row, value in zip(odd.tolist(), column.gather(odd), strict=True):
        if value not in read:
            try:
                read[value] = reader(value)
            except IdumError as error:
                raise at_row(column.name, first_row + row, error) from None
        result[row] = read[value]
    return result


def number_columns(frame: pl.DataFrame, first_row: int = 1) -> Matrix:
    """`numbers` for many columns. Those that hold plain numbers alone are converted together."""
    kinds = set(frame.dtypes)
    if not all(kind.is_numeric() or kind in (pl.String, pl.Boolean) for kind in kinds):
        return np.column_stack([numbers(column, first_row) for column in frame]).astype(np.float32)
    plain = frame
    odd = np.zeros(frame.width, bool)
    if kinds != {pl.Float32}:
        plain = frame.select(pl.all().cast(pl.Float64, strict=False))
        odd = np.not_equal(plain.null_count().row(0), frame.null_count().row(0))
    matrix = plain.to_numpy(writable=True)
    if not -LARGEST <= matrix.min(initial=0) <= matrix.max(initial=0) <= LARGEST:
        odd |= (np.abs(matrix) > LARGEST).any(0)
    for j in np.flatnonzero(odd).tolist():
        matrix[:, j] = numbers(frame.to_series(j), first_row)
    return matrix.astype(np.float32, order="C")


def labels(column: pl.Series) -> pl.Series:
    """`label` for a whole column."""
    column = scalars(column)
    if column.dtype.is_float() or column.dtype == pl.Boolean:
        distinct = column.drop_nulls().unique()
        spelled = [label(value) for value in distinct]
        return column.replace_strict(distinct, spelled, default=None, return_dtype=pl.String)
    return column.cast(pl.String).str.strip_chars().replace("", None)


def spellings(labels: pl.Series) -> dict[str, str]:
    """Each label `loosely`, and its commonest spelling. The commonest label comes first."""
    counts = (
        labels.drop_nulls()
        .rename("label")
        .value_counts()
        .sort(["count", "label"], descending=[True, False])
    )
    totals: Counter[str] = Counter()
    commonest: dict[str, str] = {}
    for spelling, count in counts.head(MOST_SPELLINGS).iter_rows():
        commonest.setdefault(key := loosely(spelling), spelling)
        totals[key] += count
    return {key: commonest[key] for key in sorted(totals, key=lambda key: (-totals[key], key))}


def at_row(column: str, row: int, problem: object) -> IdumError:
    """An error that names the column and the row."""
    return IdumError(f"Column {quoted(column)}, row {row:,}: {problem}.")


def is_name(name: str) -> bool:
    """polars takes any other for a pattern that picks other columns."""
    return name != "*" and not (name.startswith("^") and name.endswith("$"))


def check_name(name: str) -> None:
    if not is_name(name):
        raise IdumError(f'Rename the column {quoted(name)}: "*" and "^...$" cannot be names.')


def scalars(column: pl.Series) -> pl.Series:
    """In a typed table NaN is how a gap is written, so it becomes one."""
    check_name(column.name)
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
        raise IdumError(
            f"Column {quoted(column.name)} holds {column.dtype} values. "
            "Turn them into numbers or text, or leave the column out."
        )
    return column.fill_nan(None) if column.dtype.is_float() else column
