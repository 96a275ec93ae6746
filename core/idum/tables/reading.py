"""A table from a file or a frame. Text stays text here; the feature schema says what it means."""

import csv
import os
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING

import fastexcel
import polars as pl

from idum.errors import IdumError, listed, near_spelling, quoted
from idum.tables import delimited, parquet, slash_dates
from idum.tables.dates import AS_OF
from idum.tables.decimals import unpadded
from idum.tables.formats import check_readable, format_of
from idum.tables.values import check_name, folded, names_like

if TYPE_CHECKING:
    import pandas as pd

type Source = str | os.PathLike[str] | pl.DataFrame | pd.DataFrame
BATCH_ROWS = 50_000
TOTALS = frozenset({"total", "total:", "totals", "grand total", "sum"})


def find_column(name: str, columns: Iterable[str]) -> str | None:
    """The column called `name`, or else the only one that is another spelling of it."""
    alike = names_like(name, list(columns))
    return alike[0] if len(alike) == 1 else None


class Table:
    """CSV (also gzipped), Parquet (also a folder), a workbook, or a polars or pandas frame."""

    def __init__(self, source: Source, encoding: str | None = None, id: str | None = None) -> None:
        self.blank_rows = 0
        """Rows with no value at all that were passed over, in a CSV file or a workbook."""
        self.as_of: str | None = None
        """When the rows were taken, if no column says. Every batch then has it as a column."""
        self.path = Path(source) if isinstance(source, str | os.PathLike) else None
        self.encoding = encoding
        self._frame: pl.LazyFrame | pl.DataFrame
        self._typed_by_hand = False
        self._first_row = 1
        if isinstance(source, str | os.PathLike):
            self.name = quoted(Path(source).name)
            with self._explained():
                self._frame = self._scan(Path(source), encoding or "utf-8-sig", id)
                self.columns = self._frame.collect_schema().names()
        else:
            self.name = "The table"
            self._frame = source if isinstance(source, pl.DataFrame) else _from_pandas(source)
            self.columns = self._frame.columns

    @classmethod
    def of(cls, source: Source | Table, id: str | None = None) -> Table:
        return source if isinstance(source, Table) else cls(source, id=id)

    def column(self, name: str) -> str:
        """The table's own spelling of a column that must be there."""
        found = find_column(name, self.columns)
        if found is None:
            if alike := names_like(name, self.columns):
                raise IdumError(
                    f"{self.name} has {listed(alike)}, and {quoted(name)} could be any of them. "
                    "Spell it exactly."
                )
            near = near_spelling(name, self.columns)
            hint = f"Did you mean {quoted(near)}?" if near else f"It has {listed(self.columns)}."
            raise IdumError(f"{self.name} has no column {quoted(name)}. {hint}")
        check_name(found)
        return found

    def count(self) -> int:
        """The rows, blank ones too."""
        with self._explained():
            return self._frame.lazy().select(pl.len()).collect().item()

    def part(self, offset: int, rows: int) -> Table:
        """Its rows keep their numbers."""
        part = copy(self)
        part._frame = self._frame.slice(offset, rows)
        part._first_row = self._first_row + offset
        return part

    def only(self, columns: Sequence[str]) -> Table:
        """Every row of these columns, blank or not."""
        narrow = copy(self)
        narrow._frame = self._frame.select(pl.selectors.by_name(columns))
        narrow._typed_by_hand = False
        return narrow

    def in_memory(self) -> Table:
        """For a caller who will read it several times."""
        loaded = copy(self)
        with self._explained():
            loaded._frame = self._frame.lazy().collect()
        return loaded

    def read(self) -> pl.DataFrame:
        return pl.concat(batch for _, batch in self.batches())

    def batches(self, rows: int = BATCH_ROWS) -> Iterator[tuple[int, pl.DataFrame]]:
        """Each batch with the number of its first row. A table with no rows is an error."""
        first_row = self._first_row
        self.blank_rows = 0
        last = None
        with self._explained():
            frame = self._frame
            for batch in (
                frame.collect_batches(chunk_size=rows)
                if isinstance(frame, pl.LazyFrame)
                else frame.iter_slices(rows)
            ):
                if self._typed_by_hand:
                    batch = self._without_blank_rows(batch)
                if len(batch):
                    if self.as_of:
                        batch = batch.with_columns(pl.lit(self.as_of).alias(AS_OF))
                    yield first_row, batch
                    first_row = first_row + len(batch)
                    last = batch
            if self._typed_by_hand and last is not None and _ends_in_totals(last):
                raise IdumError(
                    f"row {first_row - 1:,} seems to hold totals, not a user. Remove it"
                )
        if first_row == self._first_row:
            raise IdumError(f"{self.name} has no rows.")

    def _without_blank_rows(self, batch: pl.DataFrame) -> pl.DataFrame:
        blank = pl.all().str.strip_chars().fill_null("") == ""
        if not batch.select(pl.first()).select(blank).to_series().any():
            return batch
        kept = batch.filter(~pl.all_horizontal(blank))
        self.blank_rows += len(batch) - len(kept)
        return kept

    def _scan(self, path: Path, encoding: str, id: str | None) -> pl.LazyFrame:
        format = "parquet" if path.is_dir() else format_of(path)
        if format == "parquet":
            return _with_plain_ids(parquet.scan(path), id)
        check_readable(path)
        self._typed_by_hand = True
        header, frame = _sheet(path) if format == "workbook" else delimited.scan(path, encoding, id)
        names = [name.strip() for name in header]
        repeated = [name for name, count in Counter(filter(None, names)).items() if count > 1]
        if repeated:
            raise IdumError(f"its header has {listed(repeated)} more than once")
        # A column with no name (a saved index, a trailing separator) cannot be asked for.
        named = {i: name for i, name in enumerate(names) if name}
        verbatim = find_column(id or "", names)
        frame = slash_dates.with_year_first(frame, [i for i in named if named[i] != verbatim])
        return frame.select(pl.nth(i).alias(name) for i, name in named.items())

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (UnicodeError, LookupError, pl.exceptions.PolarsError) as error:
            cause = str(error).splitlines()[0].rstrip(".")
            if "utf" in cause.lower() or not isinstance(error, pl.exceptions.PolarsError):
                cause += ". Save it as UTF-8, or name its encoding with --encoding"
            raise IdumError(f"{self.name} cannot be read: {cause}.") from None
        except (
            IdumError,
            OSError,
            EOFError,
            csv.Error,
            zlib.error,
            fastexcel.FastExcelError,
        ) as error:
            cause = getattr(error, "strerror", None) or str(error).splitlines()[0]
            raise IdumError(f"{self.name} cannot be read: {cause}.") from None


def _with_plain_ids(frame: pl.LazyFrame, id: str | None) -> pl.LazyFrame:
    schema = frame.collect_schema()
    column = find_column(id or "", schema)
    if column is None or not schema[column].is_decimal():
        return frame
    return frame.with_columns(unpadded(pl.selectors.by_name(column).as_expr()))


def _ends_in_totals(batch: pl.DataFrame) -> bool:
    cells = batch.row(-1)
    first = batch.to_series(0)
    return folded(cells[0] or "") in TOTALS and None in cells and (first == cells[0]).sum() == 1


def _sheet(path: Path) -> tuple[list[str], pl.LazyFrame]:
    book = fastexcel.read_excel(path.read_bytes())  # Given a path, it would trust the suffix.
    sheets = {
        name: book.load_sheet(name, header_row=None, dtypes="string").to_polars()
        for name in book.sheet_names
    }
    filled = [name for name, cells in sheets.items() if len(cells)]
    if len(filled) != 1:
        raise IdumError(f"it should have one sheet with data, and has {listed(filled)}")
    cells = sheets[filled[0]]
    top = delimited.header_row(cells.head(50).rows())
    return [name or "" for name in cells.row(top)], cells.slice(top + 1).lazy()


def _from_pandas(frame: pd.DataFrame) -> pl.DataFrame:
    """Column by column, since polars' own conversion needs pyarrow for text."""
    if not hasattr(frame, "iloc"):
        raise IdumError(
            f"Expected a path, or a polars or pandas frame; got {type(frame).__name__}."
        )
    if frame.columns.has_duplicates:
        raise IdumError(f"The table has {listed(frame.columns[frame.columns.duplicated()])} twice.")
    columns = []
    for name, cells in frame.items():
        values = cells.to_numpy()
        if values.dtype == object:
            values = cells.astype(object).where(cells.notna(), None).tolist()
        columns.append(pl.Series(str(name), values, strict=False))
    return pl.DataFrame(columns)
