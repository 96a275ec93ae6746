"""Delimited text as people save it: the separator, a title above the header, decimal commas."""

import csv
import gzip
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import polars as pl

from idum.errors import IdumError, quoted

SEPARATORS = ",;\t|"
SAMPLE_LINES = 2_000

_SIGN, _UNIT = r"[-+]?[$€£]? ?", r"(\s?[$€£])?"
_COMMA_NUMBER = rf"^\s*{_SIGN}(\d+|\d{{1,3}}([.\s]\d{{3}})+)(,\d+)?([eE][-+]?\d+)?{_UNIT}\s*$"
_POINT_NUMBER = rf"^\s*{_SIGN}(\d+|\d{{1,3}}([,\s]\d{{3}})+)(\.\d+)?([eE][-+]?\d+)?{_UNIT}\s*$"

Rows = Sequence[Sequence[str | None]]


def scan(path: Path, encoding: str, verbatim: str | None) -> tuple[list[str], pl.LazyFrame]:
    """The header, and the rows below it as text, with decimal commas turned into points."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding=encoding, newline="") as file:
        lines = list(islice(file, SAMPLE_LINES))
        # polars reads UTF-8 alone.
        source = path if encoding == "utf-8-sig" else "".join([*lines, *file]).encode()
    separator = max(SEPARATORS, key=lambda s: _usual_width(_split(lines[:50], s)))
    rows = _split(lines, separator)
    top = header_row(rows)
    header, body = rows[top], [row for row in rows[top + 1 : -1 if len(lines) == SAMPLE_LINES else None]]
    for number, row in enumerate(body, 1):
        if any(cell.strip() for cell in row) and len(row) < len(named(header)):
            raise IdumError(f"row {number} has {len(row)} cells and the header has {len(header)}")
    width = max(len(row) for row in [header, *body] if not any(row[len(header) :]))
    header += [""] * (width - len(header))
    reader = csv.reader(lines, delimiter=separator)
    list(islice(reader, top + 1))
    frame = pl.scan_csv(
        source,
        has_header=False,
        separator=separator,
        skip_lines=reader.line_num,
        eol_char="\r" if lines[0].endswith("\r") else "\n",
        schema={str(i): pl.String for i in range(width)},
        glob=False,
        raise_if_empty=False,
        missing_columns="insert",
    )
    commas = _decimal_comma_columns(header, body, separator, verbatim)
    return header, frame.with_columns(_with_point(pl.col(str(i))) for i in commas)


def header_row(rows: Rows) -> int:
    """The first row that is filled about as widely as the table: titles above it are narrower."""
    filled = [sum(bool(cell and cell.strip()) for cell in row) for row in rows[:50]]
    if not any(filled):
        raise IdumError("it is empty")
    return next(i for i, cells in enumerate(filled) if cells > 0.6 * max(filled) or cells + 1 == max(filled) > 2)


def named(header: Sequence[str]) -> Sequence[str]:
    """The header without the empty names that a trailing separator leaves."""
    return header[: max(i for i, name in enumerate(header) if name.strip()) + 1]


def _split(lines: list[str], separator: str) -> list[list[str]]:
    return list(csv.reader(lines, delimiter=separator))


def _usual_width(rows: Rows) -> tuple[int, int]:
    """How many rows agree on one width of two or more, and that width."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _decimal_comma_columns(
    header: list[str], body: list[list[str]], separator: str, verbatim: str | None
) -> list[int]:
    """A column's own numbers decide. Where they allow both readings (1,234), the file's do."""
    comma, point = re.compile(_COMMA_NUMBER), re.compile(_POINT_NUMBER)
    commas, points, unsure = set(), set(), {}
    for i, name in enumerate(header):
        if verbatim and name.strip().casefold() == verbatim.strip().casefold():
            continue
        cells = [row[i] for row in body if i < len(row) and ("," in row[i] or "." in row[i])]
        for cell in cells:
            as_comma, as_point = comma.match(cell), point.match(cell)
            if as_comma and as_point and not cell.lstrip(" +-").startswith("0"):
                unsure[i] = cell
            elif as_comma or as_point:
                is_comma = as_comma and (not as_point or "," in cell)
                (commas if is_comma else points).add(i)
                break
    unsure = {i: cell for i, cell in unsure.items() if i not in commas | points}
    for i, cell in unsure.items():
        if separator == ";" and bool(commas) == bool(points):
            raise IdumError(
                f"{quoted(cell)} in column {quoted(header[i])} could have a decimal mark or a "
                "thousands separator. Save the numbers without thousands separators, with commas "
                "between the columns"
            )
    if commas and not points and separator != ",":
        return [i for i, name in enumerate(header) if name.strip().casefold() != (verbatim or "\0").strip().casefold()]
    return sorted(commas | (set(unsure) if commas and not points else set()))


def _with_point(cells: pl.Expr) -> pl.Expr:
    converted = cells.str.replace_all(r"[.\s]", "").str.replace(",", ".", literal=True)
    return pl.when(cells.str.contains(_COMMA_NUMBER) & cells.str.contains("[.,]")).then(converted).otherwise(cells)
