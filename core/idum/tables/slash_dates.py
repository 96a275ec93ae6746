"""Dates such as 03/07/2024. One such as 25/07/2024 in the same column tells which comes first."""

from collections.abc import Sequence

import polars as pl

from idum.tables.dates import DAY_OR_MONTH_FIRST

SAMPLE_ROWS = 200
_WHOLE = rf"^\s*{DAY_OR_MONTH_FIRST}"


def with_year_first(frame: pl.LazyFrame, columns: Sequence[int]) -> pl.LazyFrame:
    """A column that does not tell, or tells both ways, is left for its reader to refuse."""
    sample = frame.head(SAMPLE_ROWS).select(pl.nth(columns).str.contains(_WHOLE).any())
    for name in [dated.name for dated in sample.collect() if dated.item()]:
        cells = pl.col(name)
        first, second, year = (cells.str.extract(_WHOLE, group) for group in (1, 2, 3))
        most = frame.select(first=first.cast(pl.Int8).max(), second=second.cast(pl.Int8).max())
        day_first, month_first = (n > 12 for n in most.collect(engine="streaming").row(0))
        if day_first != month_first:
            day, month = (first, second) if day_first else (second, first)
            date = pl.format("{}-{}-{}", year, month.str.zfill(2), day.str.zfill(2))
            time = cells.str.replace(_WHOLE, "")
            frame = frame.with_columns(pl.coalesce(date + time, cells).alias(name))
    return frame
