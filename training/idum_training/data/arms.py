"""Read the treatment column: which label is control, and which arm each row got."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from idum.arrays import Integers
from idum.errors import IdumError, listed, quoted
from idum.tables import values

MOST_ARMS = 16
FEWEST_ROWS = 10
PLAIN = (("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"))
"""Pairs of labels where it is plain that the first is control."""


@dataclass(frozen=True)
class Arms:
    """The labels of a treatment column, and which of them each row got."""

    control: str
    names: tuple[str, ...]
    received: Integers
    """[rows]: 0 for control, and 1 for the first name."""

    @property
    def labels(self) -> tuple[str, ...]:
        """Control's, then each arm's."""
        return (self.control, *self.names)

    @property
    def sizes(self) -> NDArray[np.intp]:
        """[1 + arms]: the number of rows in control, then in each arm."""
        return np.bincount(self.received)


def read_arms(column: pl.Series, control: str | None) -> Arms:
    """Labels that differ only in case or spacing are one arm, under its commonest spelling."""
    name = quoted(column.name)
    labels = values.labels(column).rename("label")
    if labels.has_nulls():
        problem = "the arm is blank. Give control a label of its own, and name it with --control"
        raise values.at_row(column.name, labels.is_null().arg_true()[0] + 1, problem)
    commonest = {
        key: key if key in PLAIN[0] else label
        for key, label in sorted(values.spellings(labels).items())
    }
    if not 2 <= len(commonest) <= 1 + MOST_ARMS:
        raise IdumError(
            f"Column {name} should have a control and 1 to {MOST_ARMS} arms. "
            f"Its labels are {listed(commonest.values())}."
        )
    choices = (
        f"Its labels are {listed(commonest.values(), MOST_ARMS + 1)}; name one with --control."
    )
    if control is None:
        plain = next((pair for pair in PLAIN if set(pair) == commonest.keys()), None)
        if plain is None:
            raise IdumError(f"Column {name} does not show which label is control. {choices}")
        control = plain[0]
    if values.loosely(control) not in commonest:
        raise IdumError(f"Column {name} has no control labelled {quoted(control)}. {choices}")

    keys = sorted(commonest, key=lambda key: key != values.loosely(control))
    spellings = labels.unique()
    codes = [keys.index(values.loosely(label)) for label in spellings]
    received = labels.replace_strict(spellings, codes, return_dtype=pl.Int64).to_numpy(
        writable=True
    )
    arms = Arms(commonest[keys[0]], tuple(commonest[key] for key in keys[1:]), received)
    if arms.sizes.min() < FEWEST_ROWS:
        raise IdumError(
            f"Column {name} has {quoted(commonest[keys[arms.sizes.argmin()]])} in only "
            f"{arms.sizes.min()} rows, and each arm needs {FEWEST_ROWS}. Correct or remove those "
            "rows, or use a longer log."
        )
    return arms
