"""Delimited text as people save it: the separator, a title above the header, ragged rows."""

import csv
import gzip
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import polars as pl

from idum.errors import IdumError
from idum.tables.decimals import with_points
from idum.tables.formats import format_of

SEPARATORS = ",;\t|"
SAMPLE_LINES = 50

Rows = Sequence[Sequence[str | None]]


def scan(path: Path, encoding: str, verbatim: str | None) -> tuple[list[str], pl.LazyFrame]:
    """The header, and the rows below it as text, with decimal commas turned into points."""
    opener = gzip.open if format_of(path) == "gzip" else open
    with opener(path, "rt", encoding=encoding, newline="") as file:
        lines = list(islice(file, SAMPLE_LINES))
        # polars reads UTF-8 alone.
        source = path if encoding == "utf-8-sig" else "".join([*lines, *file]).encode()
        separator = max(SEPARATORS, key=lambda s: _usual_width(_split(lines, s)))
        top = header_row(_split(lines, separator))

        file.seek(0)
        reader = csv.reader(file, delimiter=separator)
        header = list(islice(reader, top + 1))[-1]
        header_lines = reader.line_num
        # polars fills a short row with gaps. Only an odd count of separators can hide one.
        regular = not lines[0].endswith("\r") and _regular(
            source, header_lines, separator, len(header)
        )
        if not regular:
            header += [""] * (_checked_width(header, reader) - len(header))
    frame = pl.scan_csv(
        source,
        has_header=False,
        separator=separator,
        skip_lines=header_lines,
        eol_char="\r" if lines[0].endswith("\r") else "\n",
        schema={str(i): pl.String for i in range(len(header))},
        glob=False,
        raise_if_empty=False,
        missing_columns="insert",
    )
    if regular and separator == ",":  # No cell holds a comma.
        return header, frame
    return header, with_points(frame, header, separator, verbatim)


def header_row(rows: Rows) -> int:
    """The first row that is filled about as widely as the table: titles above it are narrower."""
    filled = [sum(bool(cell and cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise IdumError("it is empty")
    widest = max(filled)
    return next(
        i for i, cells in enumerate(filled) if cells > 0.6 * widest or cells + 1 == widest > 2
    )


def _split(lines: list[str], separator: str) -> list[list[str]]:
    return list(csv.reader(lines, delimiter=separator))


def _usual_width(rows: Rows) -> tuple[int, int]:
    """How many rows agree on one width of two or more, and that width."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _regular(source: Path | bytes, skipped: int, separator: str, width: int) -> bool:
    odd = pl.first().str.count_matches(separator, literal=True) != width - 1
    return (
        not pl.scan_lines(source, glob=False)
        .slice(skipped)
        .select(odd.any())
        .collect(engine="streaming")
        .item()
    )


def _checked_width(header: Sequence[str], rows: Iterable[list[str]]) -> int:
    """The widest row. A row may differ from the header only by empty cells past its last name."""
    named = 1 + max(i for i, name in enumerate(header) if name.strip())
    widest = len(header)
    for number, row in enumerate(rows, 1):
        if len(row) != len(header):
            widest = max(widest, len(row))
            if "".join(row if len(row) < named else row[len(header) :]).strip():
                raise IdumError(f"row {number:,} has {len(row)} cells, and the header has {named}")
    return widest
