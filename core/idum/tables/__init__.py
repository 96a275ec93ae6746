"""The one reader and the one writer of tables."""

from idum.tables.reading import Source, Table, find_column
from idum.tables.writing import as_json, check_destination, write_table

__all__ = ["Source", "Table", "as_json", "check_destination", "find_column", "write_table"]
