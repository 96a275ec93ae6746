"""Parquet's types that polars cannot hold. A file with one is read by pyarrow, and converted."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from uuid import UUID

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from polars.io.plugins import register_io_source

from idum.errors import IdumError
from idum.tables.decimals import unpadded

_FOREIGN = re.compile(r"decimal256|extension<|list_view|tz=[-+]")
"""In a type's name, which also names the types nested in it."""


def scan(path: Path) -> pl.LazyFrame:
    try:
        with path.open("rb") as file:
            schema = pq.read_schema(file)
    except pa.ArrowException as error:
        raise IdumError(f"it is damaged, or was cut short ({str(error).rstrip('.')})") from None
    if not any(_FOREIGN.search(str(kind)) for kind in schema.types):
        return pl.scan_parquet(path, glob=False, hive_partitioning=False)

    def batches(
        columns: list[str] | None, predicate: pl.Expr | None, most: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        with path.open("rb") as file:
            for batch in pq.ParquetFile(file).iter_batches(columns=columns):
                frame = _frame(batch)[:most]
                yield frame if predicate is None else frame.filter(predicate)
                if most is not None and not (most := most - len(frame)):
                    return

    empty = pa.RecordBatch.from_arrays([pa.nulls(0, kind) for kind in schema.types], schema=schema)
    return register_io_source(batches, schema=_frame(empty).schema)


def _frame(batch: Any) -> pl.DataFrame:
    columns = zip(batch.schema.names, batch.columns, strict=True)
    return pl.DataFrame([_series(column).alias(name) for name, column in columns])


def _series(column: Any) -> pl.Series:
    kind = column.type
    if not _FOREIGN.search(str(kind)):
        return pl.Series(column)
    if kind == pa.uuid():
        texts = [raw and str(UUID(bytes=raw)) for raw in column.storage.to_pylist()]
        return pl.Series(texts, dtype=pl.String)
    if isinstance(kind, pa.BaseExtensionType):
        return _series(column.storage)
    if pa.types.is_timestamp(kind):
        return pl.Series(column.cast(pa.timestamp(kind.unit, "UTC")))
    if pa.types.is_decimal(kind):
        texts = [None if cell is None else f"{cell:f}" for cell in column.to_pylist()]
        return pl.select(unpadded(pl.lit(pl.Series(texts, dtype=pl.String)))).to_series()
    # No feature can be a list or a record, so only the fact that it is one is kept.
    return pl.Series(pa.nulls(len(column), pa.list_(pa.null())))
