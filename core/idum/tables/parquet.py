"""A Parquet file, or a folder of them read as one table."""

from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from idum.errors import IdumError, listed, quoted
from idum.tables.formats import format_of

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
TABLE_LOGS = {
    "_delta_log": "a Delta Lake table",
    "metadata/*.metadata.json": "an Iceberg table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "a Spark stream's output",
}
"""What marks a folder in which only a log knows which files count."""


def parquet_files(folder: Path) -> list[Path]:
    """Its own, and those of partitions such as `week=3/`, in the order of their names."""
    whole = _partitions(folder)[-1].parent if _partitions(folder) else folder.absolute()
    # Iceberg keeps its files in `data/`, beside its log.
    for root in (whole, whole.parent) if whole.name == "data" else (whole,):
        for marker, kind in TABLE_LOGS.items():
            if any(root.glob(marker)):
                raise IdumError(
                    f"it is {kind}, whose files may also hold rows that were deleted or replaced. "
                    "Export the table's current rows as Parquet or CSV, with the tool that wrote it"
                )
    files = list(_walk(folder))
    if others := [path.relative_to(folder) for path in files if not is_parquet(path)]:
        raise IdumError(
            "a folder should hold only Parquet files, and partitions such as week=3; "
            f"this has {listed(others)}"
        )
    if not files:
        raise IdumError("it is an empty folder")
    return files


def is_parquet(path: Path) -> bool:
    return path.is_file() and format_of(path) == "parquet"


def scan(path: Path) -> pl.LazyFrame:
    if not path.is_dir():
        return _scan_file(path)
    frames = {file: _scan_file(file) for file in parquet_files(path)}
    names = next(iter(frames.values())).collect_schema().names()
    for file, frame in frames.items():
        if differ := sorted(set(frame.collect_schema()) ^ set(names)):
            raise IdumError(
                f"{quoted(file.relative_to(path))} and the first file differ in {listed(differ)}"
            )
    ordered = pl.selectors.by_name(names)
    return pl.concat([frame.select(ordered) for frame in frames.values()], how="vertical_relaxed")


def _scan_file(path: Path) -> pl.LazyFrame:
    """With a column of text for each partition that it is in, unless it has that column itself."""
    from idum.tables import parquet_types  # pyarrow is slow to import.

    frame = parquet_types.scan(path)
    for folder in reversed(_partitions(path.parent)):
        name, value = map(unquote, folder.name.split("=", 1))
        if name not in frame.collect_schema():
            cell = pl.lit(None if value == NULL_PARTITION else value, pl.String)
            frame = frame.with_columns(cell.alias(name))
    return frame


def _walk(folder: Path) -> Iterator[Path]:
    """Writers mark their own notes with a dot or an underscore."""
    for path in sorted(folder.iterdir()):
        if path.is_dir() and _is_partition(path):
            yield from _walk(path)
        elif path.name[0] not in "._":
            yield path


def _partitions(folder: Path) -> list[Path]:
    """The folder and those above it, for as long as they are named as partitions."""
    return list(takewhile(_is_partition, (folder.absolute(), *folder.absolute().parents)))


def _is_partition(folder: Path) -> bool:
    return "=" in folder.name[1:] and not folder.name.startswith(".")
