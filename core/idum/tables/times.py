"""When things happened, from a column of times or of dates alone."""

import polars as pl

from idum.errors import IdumError, quoted
from idum.tables import values

SECOND, MINUTE, HOUR, DAY = 1, 60, 3_600, 86_400
FEWEST_MIDNIGHTS = 10
"""So many times with a zone, all at midnight, are dates that an export has padded."""
_PARTS = (
    r"^(?<day>.*?)(?:(?:,? |t)(?<hour>[0-9][0-9]?):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9])(?:[.,][0-9]+)?)? ?(?<half>[ap]m)? ?(?<zone>.*))?$"
)
_SINCE_1970 = r"^([12][0-9]{9})(?:[0-9]{3})*(?:\.[0-9]*)?$"
"""In seconds, or in thousandths of them and so on."""
_HOUR = ["day", "hour", "half", "zone"]


def read_times(column: pl.Series, zone: str | None = None) -> pl.DataFrame:
    """A row for each cell, with nulls for a gap. A time with no zone is in `zone`, or else UTC.

    `clock` is the time as written, in seconds since 1970, and `ahead` how far that clock is ahead
    of UTC. The true moment lies within `span` seconds after it. `zoned` says that it had a zone.
    """
    assumed = _checked_zone(zone)
    parts = _parts(column)
    hours = parts.with_row_index("row").unique(_HOUR, keep="first", maintain_order=True)
    starts = []
    # A million times fall in a few thousand hours, and only those are read one by one.
    for row, day, hour, half, own_zone in hours.select("row", *_HOUR).iter_rows():
        try:
            starts.append(_start(day, hour, half, own_zone or assumed))
        except IdumError as error:
            raise values.at_row(column.name, row + 1, error) from None
    read = pl.DataFrame(starts, {"start": pl.Int64, "ahead": pl.Int64}, orient="row")
    parts = parts.join(
        hours.select(_HOUR).hstack(read), _HOUR, nulls_equal=True, maintain_order="left"
    )
    minute, second = pl.col("minute").cast(pl.Int64), pl.col("second").cast(pl.Int64)
    clock = pl.col("start") + MINUTE * minute.fill_null(0) + second.fill_null(0)
    zoned = pl.col("zone").fill_null("") != ""
    padded = (clock % DAY == 0).all() & (~zoned.any() | (clock.count() >= FEWEST_MIDNIGHTS))
    span = pl.when(minute.is_null() | padded).then(DAY).when(second.is_null()).then(MINUTE)
    return parts.select("ahead", clock=clock, span=span.otherwise(SECOND), zoned=zoned)


def _checked_zone(zone: str | None) -> str:
    name = values.folded(zone or "utc")
    try:
        values.moment(f"2000-01-01 0:00 {name}")
    except IdumError:
        raise IdumError(
            f"{quoted(zone)} does not name one time zone. Write it as Europe/Berlin or +05:30."
        ) from None
    return name


def _parts(column: pl.Series) -> pl.DataFrame:
    text = values.scalars(column).cast(pl.String).str.to_lowercase()
    text = text.str.replace_all(r"\s\s+|[^\S ]", " ").str.strip_chars()
    if text.str.contains(_SINCE_1970).any():
        moments = (text.str.extract(_SINCE_1970).cast(pl.Int64) * 1_000).cast(pl.Datetime("ms"))
        text = moments.dt.to_string("%F %Tz").fill_null(text)
    return text.str.extract_groups(_PARTS).struct.unnest()


def _start(
    day: str | None, hour: str | None, half: str | None, zone: str
) -> tuple[int, int] | tuple[None, None]:
    """An hour's start by its own clock, and how far that clock is ahead of UTC."""
    if day is None or day in values.MISSING:
        return None, None
    values.moment(day)  # So that an error quotes only what was written.
    written = f"{day} {hour or 0}:00 {half or ''}"
    clock = round(values.moment(written) * DAY)
    return clock, clock - round(values.moment(f"{written} {zone}") * DAY)
