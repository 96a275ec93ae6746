"""How commands print.

Results go to standard output, and progress to a terminal's standard error.
"""

import atexit
import ctypes
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from idum.tables import Table

STDOUT = 1
STDERR = 2
_results: list[bytes] = []


@contextmanager
def only_json() -> Iterator[None]:
    """Send all that is printed to standard error, and then `print_json`'s to standard output.

    Native libraries write to the file descriptor, from any thread, so that is what is diverted.
    """
    saved = os.dup(STDOUT)
    os.dup2(STDERR, STDOUT)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)
        os.dup2(saved, STDOUT)
        os.close(saved)
        atexit.register(os.dup2, STDERR, STDOUT)  # Libraries also speak as they shut down.
        while _results:
            sys.stdout.buffer.write(_results.pop(0) + b"\n")  # JSON is UTF-8 in any locale.
        sys.stdout.flush()


def print_json(result: Any) -> None:
    """Printed when `only_json` ends."""
    import msgspec

    encoded = msgspec.json.Encoder(decimal_format="number").encode(result)
    _results.append(msgspec.json.format(encoded))


def say(text: str = "") -> None:
    """Users' text may hold control characters, which a terminal would obey."""
    print(_printable(text))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [[_printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print(
            "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip()
        )


def reading_notes(table: Table) -> str:
    """What was passed over or assumed in reading the table."""
    blanks = f" {table.blank_rows:,} blank rows were passed over." if table.blank_rows else ""
    if table.as_of is None:
        return blanks
    return f"{blanks} Dates were aged as of {table.as_of[:10]}; a column as_of can say otherwise."


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("Starting", refresh_per_second=4) as status:
        yield lambda step: status.update(Text(step))


def _printable(text: str) -> str:
    """With escapes for control characters, and for any that the output's encoding lacks."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
