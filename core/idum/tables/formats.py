"""What a file is. Its first bytes say so, whatever it is called."""

import gzip
import zipfile
from pathlib import Path
from typing import Literal

from idum.errors import IdumError

Format = Literal["parquet", "workbook", "gzip", "text"]
_ZIP = b"PK\x03\x04"
_READ: dict[bytes, Format] = {
    b"PAR1\x15": "parquet",
    b"\xd0\xcf\x11\xe0": "workbook",
    _ZIP: "workbook",
    b"\x1f\x8b": "gzip",
}
_NOT_READ = {
    (b"ARROW1", b"FEA1"): "an Arrow file",
    (b"Obj\x01",): "an Avro file",
    (b"ORC\n", b"ORC\x08", b"ORC\x11"): "an ORC file",
    (b"SQLite format 3",): "a SQLite database",
    (b"%PDF",): "a PDF",
    (b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf"): "compressed, and not with gzip",
    (b"<!DOCTYPE", b"<!doctype", b"<html", b"<HTML", b"<table", b"<?xml"): "a web page or XML",
    (b'{"', b"[{", b"[\n", b"{\n"): "JSON",
}


def format_of(path: Path) -> Format:
    start = _start(path)
    # A Parquet file with no rows may begin otherwise, and a damaged one should be called that.
    if path.suffix.lower() in (".parquet", ".pq") and not start.startswith(tuple(_READ)):
        return "parquet"
    return next((format for magic, format in _READ.items() if start.startswith(magic)), "text")


def check_readable(path: Path) -> None:
    """Name a format that is not read. Taken for text, it would be blamed on its encoding."""
    start = _start(path).removeprefix(b"\xef\xbb\xbf").lstrip()
    for magics, kind in _NOT_READ.items():
        if start.startswith(magics):
            raise IdumError(f"it is {kind}. Save it as CSV, Parquet or .xlsx")
    if format_of(path) == "gzip":
        with gzip.open(path) as file:
            if file.read(8).startswith(tuple(_READ)):
                raise IdumError("it is gzipped, and what it holds is not text. Unpack it first")
    if start.startswith(_ZIP) and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if not {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
                raise IdumError("it is a zip archive. Unpack it first")


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(64)
