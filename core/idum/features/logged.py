"""The fields that a campaign kept of its users, as the columns of the next log."""

from collections.abc import Mapping, Sequence
from types import NoneType

import polars as pl

from idum.features.schema import Feature
from idum.tables import dates, values
from idum.tables.dates import AS_OF


def as_logged(
    features: Sequence[Feature],
    others: Sequence[str],
    records: Sequence[Mapping[str, object]],
    decided: pl.Series,
) -> list[pl.Series]:
    """The model's `features`, and then the `others` that were sent, as text.

    With dates that age comes `as_of`: the moment that was used, or else `decided` (seconds).
    """
    columns = [_column(f, [record.get(f.name) for record in records]) for f in features]
    if any(f.ageing for f in features) and all(f.name != AS_OF for f in features):
        moments = [
            record.get(AS_OF) or dates.written(seconds / 86_400)
            for record, seconds in zip(records, decided, strict=True)
        ]
        columns.append(pl.Series(AS_OF, moments, pl.String))
    given = {column.name for column in columns}
    return columns + [
        _text(name, [record.get(name) for record in records])
        for name in others
        if name not in given
    ]


def _text(name: str, cells: list[object]) -> pl.Series:
    """Each value as a label. Callers may have sent values of several kinds."""
    if set(map(type, cells)) <= {str, NoneType}:
        return values.labels(pl.Series(name, cells, pl.String))
    return pl.Series(name, list(map(values.label, cells)), pl.String)


def _column(feature: Feature, cells: list[object]) -> pl.Series:
    """A file's values are all text. One caller may have sent a number where another sent text."""
    name = feature.name
    if feature.kind == "category" or feature.bands:
        return _text(name, cells)
    kinds = set(map(type, cells))
    if kinds <= {str, NoneType}:
        numbers = pl.Series(name, values.numbers(pl.Series(name, cells, pl.String)))
    elif kinds <= {float, NoneType}:
        numbers = pl.Series(name, cells, pl.Float64)
    else:
        numbers = pl.Series(name, list(map(values.number, cells)), pl.Float64)
    numbers = numbers.fill_nan(None)
    if not feature.ageing:
        return numbers
    written = [None if days is None else dates.written(days) for days in numbers]
    return pl.Series(name, written, pl.String)
