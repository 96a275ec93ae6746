"""The features that a model reads, and what kind each column of a log is."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict

from idum.arrays import Floats
from idum.errors import IdumError, quoted, refuse_all
from idum.features.ageing import Ageing
from idum.tables import dates, values
from idum.tables.bands import Band, capped_number, read_band
from idum.tables.dates import AS_OF

MOST_CATEGORIES = 64
FEW_CELLS = 100
MOST_STEPS = 12
"""With so few plain numbers beside its bands, a column is categories, as `1, 2, 3, 4, 5+` is."""
ADVICE = "Correct the values (dates are written 2024-12-31), or use --categorical or --ignore."

# Meant as a quantity or a date, whether or not it can be read as one: 12%, 3,5 or 01/02/2024.
_QUANTITY = re.compile(
    r"[-+(]?[$€£¥₹]? ?[\d.,' ]*\d ?[%$€£¥₹)-]?|\d{1,4}([/.-])\d{1,2}\1\d{2,4}([ t].*)?"
    rf"|\d\d?[ -]{dates.MONTH_NAME}[ -]\d\d"
)
_CODE = r"^\s*0\d+\s*$"
_LETTER_PAIRS = ({"y", "n"}, {"t", "f"})


class Feature(BaseModel):
    """One input of a model, and how its values are read."""

    model_config = ConfigDict(frozen=True)

    name: str
    kind: Literal["number", "category"]
    categories: tuple[str, ...] = ()
    """Commonest first. A category's code is its index; every other text gets the next code."""
    optional: bool = False
    """It had gaps in training, so a caller may leave it out."""
    date: bool = False
    """A number that training saw as dates, and counts in days since 1970."""
    ageing: Ageing | None = None
    """For a date that the model reads as an age."""
    bands: bool = False
    """It has values such as `5+`. Among categories, 7 is then `5+`; among numbers, `5+` is 5."""
    example: float | str | None = None
    """The median, or the commonest category."""

    @property
    def reader(self) -> Callable[[object], float]:
        """How one value is read, if this is a number."""
        return values.days if self.date else capped_number if self.bands else values.number

    def numbers(self, column: pl.Series) -> Floats:
        return values.numbers(column, reader=self.reader)


def describe_all(
    frame: pl.DataFrame, categorical: Collection[str] = (), environment: pl.Series | None = None
) -> list[Feature]:
    """A feature for each column, in order. One error names every column that is refused.

    The dates in `as_of` are no feature: they say when each row's other dates were taken.
    Without them, an `environment` such as the week shows whether the log spans some time.
    """
    as_of = periods = None
    if environment is not None:
        periods = values.labels(environment).rank("dense").fill_null(0).to_numpy().astype(np.int64)
    columns = {column.name: column for column in (*frame, environment) if column is not None}
    for name in values.names_like(AS_OF, list(columns))[:1]:
        if any(map(values.is_date, columns[name].drop_nulls().head(FEW_CELLS))):
            as_of = values.numbers(columns[name], reader=values.moment)
            frame = frame.drop(name, strict=False)

    def attempt(column: pl.Series) -> Feature | str:
        try:
            return _describe(
                column, column.name in categorical, partial(Ageing.of, as_of=as_of, periods=periods)
            )
        except IdumError as error:
            return str(error)

    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        described = list(pool.map(attempt, frame))
    refuse_all([each for each in described if isinstance(each, str)], ADVICE)
    return [each for each in described if isinstance(each, Feature)]


def describe(column: pl.Series, categorical: bool = False) -> Feature:
    """Decide what a column is. Numbers with some text among them are an error, not categories."""
    try:
        return _describe(column, categorical)
    except IdumError as error:
        raise IdumError(f"{error} {ADVICE}") from None


def holds_categories(column: pl.Series) -> bool:
    """Whether the column would be read as categories, and not as numbers."""
    return column.dtype in (pl.Categorical, pl.Enum) or _Cells.of(column).are_categories


def _describe(
    column: pl.Series, categorical: bool, ageing: Callable[[Floats], Ageing | None] = Ageing.of
) -> Feature:
    values.check_name(column.name)
    typed = column.dtype in (pl.Categorical, pl.Enum)
    cells = _Cells.of(column.cast(pl.String) if typed else column)
    if categorical or typed or cells.are_categories:
        labels = values.labels(column)
        categories = tuple(values.spellings(labels).values())[:MOST_CATEGORIES]
        return Feature(
            name=column.name,
            kind="category",
            categories=categories,
            optional=labels.has_nulls(),
            bands=cells.are_banded,
            example=categories[0] if categories else None,
        )
    numbers = values.numbers(column, reader=cells.read)
    known = numbers[~np.isnan(numbers)]
    date = len(known) > 0 and values.is_date(column[int(np.isnan(numbers).argmin())])
    return Feature(
        name=column.name,
        kind="number",
        optional=len(known) < len(numbers),
        date=date,
        ageing=ageing(numbers) if date else None,
        bands=cells.are_banded,
        example=float(f"{np.quantile(known, 0.5, method='lower'):.7g}") if len(known) else None,
    )


@dataclass(frozen=True)
class _Cells:
    """What the cells of a column of text look like."""

    are_categories: bool = False
    are_banded: bool = False
    stray_letters: Collection[str] = ()
    """Such as N, where the column is not one of yes and no."""

    @classmethod
    def of(cls, column: pl.Series) -> Self:
        if column.dtype != pl.String:
            return cls()
        column = column.drop_nulls()
        if column.str.contains(_CODE).any():  # 007 is a code, as a postcode is.
            return cls(are_categories=True)
        plain = column.cast(pl.Float64, strict=False)
        quantities = plain.count()
        words = Counter[str]()
        others = column.filter(plain.is_null()).rename("text").value_counts()
        for text, count in others.iter_rows():
            key = values.folded(text)
            if key in values.MISSING or (key in values.TRUTH and len(key) > 1):
                continue
            if key not in values.TRUTH and _is_quantity(text):
                quantities += count
            else:
                words[key] += count
        if not words:
            return cls()
        steps = plain.drop_nulls().drop_nans().unique().to_numpy()
        if set(words) in _LETTER_PAIRS and quantities == plain.count() and set(steps) <= {0, 1}:
            return cls()
        bands = [read_band(word) for word, _ in words.most_common(MOST_CATEGORIES)]
        banded = any(bands) and not any(_cuts(band, steps) for band in bands if band)
        return cls(
            are_categories=words.total() > quantities
            or (banded and plain.count() == quantities and len(steps) <= MOST_STEPS),
            are_banded=banded,
            stray_letters=words.keys() & values.TRUTH.keys(),
        )

    def read(self, value: object) -> float:
        if self.stray_letters and values.folded(str(value)) in self.stray_letters:
            raise IdumError(f"{quoted(value)} is not a number")
        return capped_number(value) if self.are_banded else values.number(value)


def _cuts(band: Band, numbers: Floats) -> bool:
    """Plain numbers lie inside it, so it is a slip, and no band of this column."""
    return bool(((band.low < numbers) & (numbers < band.high)).any())


def _is_quantity(text: str) -> bool:
    try:
        values.number(text)
    except IdumError:
        return bool(_QUANTITY.fullmatch(values.folded(text)))
    return True
