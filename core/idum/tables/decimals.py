"""Decimal commas. A column's own numbers decide; where they allow both readings, the file's do."""

from collections.abc import Sequence

import polars as pl

from idum.errors import IdumError, quoted
from idum.tables.values import name_key

_SIGN = r"[-+(\u2212]?[$€£¥₹]? ?[-+(\u2212]?"
_UNIT = r"([eE][-+]?\d+)?[)-]?(\s?[$€£¥₹])?\)?"
_COMMA_NUMBER = rf"^\s*{_SIGN}(\d+|[1-9]\d{{0,2}}([.\s]\d{{3}})+)(,\d+)?{_UNIT}\s*$"
_POINT_NUMBER = rf"^\s*{_SIGN}(\d+|[1-9]\d{{0,2}}([,\s]\d{{3}})+)(\.\d+)?{_UNIT}\s*$"
CELLS_PER_BATCH = 500


def with_points(
    frame: pl.LazyFrame, header: Sequence[str], separator: str, verbatim: str | None
) -> pl.LazyFrame:
    """`frame`'s columns are named by their index. The column called `verbatim` is left as it is."""
    columns = [
        str(i)
        for i, name in enumerate(header)
        if verbatim is None or name_key(name) != name_key(verbatim)
    ]
    marks, unsure = _marks(frame, columns)
    used = set(marks.values())
    if separator == ";" and unsure and len(used) != 1:
        column, cell = next(iter(unsure.items()))
        raise IdumError(
            f"{quoted(cell)} in column {quoted(header[int(column)])} could have a decimal "
            "mark or a "
            "thousands separator. Save the numbers without thousands separators, with commas "
            "between the columns"
        )
    commas = [c for c in (*marks, *unsure) if marks.get(c) == "," or used == {","}]
    return frame.with_columns(_with_point(pl.col(column)) for column in commas)


def unpadded(decimals: pl.Expr) -> pl.Expr:
    """A DECIMAL as text, without the zeros that its scale adds: 7.000000000 is "7"."""
    return decimals.cast(pl.String).str.replace(r"\.0*$|(\.\d*[1-9])0+$", "${1}")


def _marks(frame: pl.LazyFrame, columns: list[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Each column's decimal mark; and for a column with only numbers like 1,234, one of them."""
    marks: dict[str, str] = {}
    unsure: dict[str, str] = {}
    for batch in frame.collect_batches():
        for cells in batch.select(column for column in columns if column not in marks):
            cells = cells.filter(cells.str.contains("[.,]")).head(CELLS_PER_BATCH)
            comma = cells.str.contains(_COMMA_NUMBER)
            point = cells.str.contains(_POINT_NUMBER)
            if (comma != point).any():
                marks[cells.name] = "," if comma.filter(comma != point)[0] else "."
            elif comma.any():
                unsure.setdefault(cells.name, cells.filter(comma)[0])
    return marks, {column: cell for column, cell in unsure.items() if column not in marks}


def _with_point(cells: pl.Expr) -> pl.Expr:
    converted = cells.str.replace_all(r"[.\s]", "").str.replace(",", ".", literal=True)
    is_number = cells.str.contains(_COMMA_NUMBER) & cells.str.contains("[.,]")
    return pl.when(is_number).then(converted).otherwise(cells)
