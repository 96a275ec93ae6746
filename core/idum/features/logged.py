"""The features that a campaign kept of its users, as the columns of the next log."""

from collections.abc import Mapping, Sequence
from types import NoneType

import polars as pl

from idum.features.schema import Feature
from idum.tables import dates, values
from idum.tables.dates import AS_OF


def as_logged(
    features: Sequence[Feature], records: Sequence[Mapping[str, object]], decided: pl.Series
) -> list[pl.Series]:
    """With dates that age comes `as_of`: the moment that was used, or else `decided` (seconds)."""
    columns = [_column(f, [record.get(f.name) for record in records]) for f in features]
    if any(f.ageing for f in features) and all(f.name != AS_OF for f in features):
        moments = [
            record.get(AS_OF) or dates.written(seconds / 86_400)
            for record, seconds in zip(records, decided, strict=True)
        ]
        columns.append(pl.Series(AS_OF, moments, pl.String))
    return columns


def _column(feature: Feature, cells: list[object]) -> pl.Series:
    """A file's values are all text. One caller may have sent a number where another sent text."""
    name = feature.name
    if feature.kind == "category" or feature.bands:
        return pl.Series(name, list(map(values.label, cells)), pl.String)
    if set(map(type, cells)) <= {str, NoneType}:
        numbers = pl.Series(name, values.numbers(pl.Series(name, cells, pl.String)))
    else:
        numbers = pl.Series(name, list(map(values.number, cells)), pl.Float64)
    numbers = numbers.fill_nan(None)
    if not feature.ageing:
        return numbers
    written = [None if days is None else dates.written(days) for days in numbers]
    return pl.Series(name, written, pl.String)
