"""Read the environment column (a week, a region, a date) into a few groups of useful size."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from idum.arrays import Indices, Integers, Matrix
from idum.features.schema import describe
from idum.tables import dates, values

MOST_GROUPS = 12
_PERIOD_NAME = re.compile(
    r"(?<![a-z])(date|day|week|wk|month|quarter|year|season|period|time|timestamp|sent|wave|round"
    r"|phase|cohort|batch|run|test|trial|experiment|campaign|env|environment|e)s?(?![a-z])"
)
_PERIOD_LABEL = re.compile(rf"{dates.MONTH_NAME}([ -]?\d+)?|(19|20)\d\d\D.*|(w|wk|week|q) ?\d.*")


@dataclass(frozen=True)
class Environments:
    """Each row's period or region, both as written and joined into at most 12 groups."""

    names: tuple[str, ...]
    group: Integers
    """[rows]: the index of the row's group in `names`."""
    exact: Matrix
    """[rows]: a code for the row's own value, for use as a confounder."""
    ordered: bool

    def take(self, rows: Indices | slice) -> Self:
        return replace(self, group=self.group[rows], exact=self.exact[rows])


def is_period(column: pl.Series) -> bool:
    """Whether the values will not come again, as weeks do not. A region's do.

    It is a period if it holds dates, or if its name or its labels say so.
    """
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.name).casefold()
    labels = values.labels(column).drop_nulls().unique().sort().head(MOST_GROUPS)
    return bool(_PERIOD_NAME.search(words)) or all(
        values.is_date(label) or _PERIOD_LABEL.fullmatch(values.folded(label)) for label in labels
    )


def read_environments(column: pl.Series) -> Environments:
    """Past 12 values, neighbouring numbers or dates are joined, or else the smallest categories."""
    ordered = describe(column).kind == "number"
    labels = values.labels(column)
    keys = pl.Series(values.numbers(column), nan_to_null=True) if ordered else labels
    if keys.has_nulls():
        problem = "the environment is missing. Fill it in, or remove the row"
        raise values.at_row(column.name, keys.is_null().arg_true()[0] + 1, problem)
    exact = keys.rank("dense").to_numpy().astype(np.int64) - 1
    _, first, sizes = np.unique(exact, return_index=True, return_counts=True)
    names = labels.gather(first).to_list()
    group = np.arange(len(names))
    if len(names) > MOST_GROUPS and ordered:
        cuts = (sizes.cumsum() - sizes / 2) * MOST_GROUPS // len(exact)
        _, starts, group = np.unique(cuts, return_index=True, return_inverse=True)
        spans = zip(starts, [*(starts[1:] - 1), len(names) - 1], strict=True)
        names = [names[a] if a == b else f"{names[a]} to {names[b]}" for a, b in spans]
    elif len(names) > MOST_GROUPS:
        largest = np.argsort(-sizes, kind="stable")
        group = np.argsort(largest).clip(max=MOST_GROUPS - 1)
        others = f"{len(names) - MOST_GROUPS + 1:,} smaller ones"
        names = [*(names[i] for i in largest[: MOST_GROUPS - 1]), others]
    return Environments(tuple(names), group[exact], exact.astype(np.float32), ordered)
