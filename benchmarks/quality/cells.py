"""A table's rows, and how a figure is written in one."""

from collections.abc import Iterator, Sequence
from math import isnan

Rows = Iterator[Sequence[str]]
"""A header, then the body."""
NOT_RUN = "not run"


def cell(figure: float, form: str = ".3f", missing: str = NOT_RUN) -> str:
    """NaN stands for a contender that was not run."""
    return missing if isnan(figure) else format(figure, form)
