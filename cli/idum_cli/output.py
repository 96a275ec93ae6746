"""How commands print.

Results go to standard output, and progress to a terminal's standard error.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from idum.tables import Table


def print_json(result: Any) -> None:
    import msgspec

    print(
        msgspec.json.format(msgspec.json.Encoder(decimal_format="number").encode(result)).decode()
    )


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


def blank_rows(table: "Table") -> str:
    return f" {table.blank_rows:,} blank rows were passed over." if table.blank_rows else ""


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("Starting", refresh_per_second=4) as status:
        yield lambda step: status.update(Text(step))


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
