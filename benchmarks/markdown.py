"""Print a benchmark's table."""

from collections.abc import Iterable, Sequence


def print_table(title: str, table: Iterable[Sequence[str]]) -> None:
    header, *rows = table
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |", flush=True)
