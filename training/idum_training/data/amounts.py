"""Arms that are sizes of one offer: check their amounts, and choose the sizes that are fitted.

A size that is not fitted can still be offered. It is read off the curve through those that are.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from idum.arrays import Floats, Integers
from idum.errors import IdumError, quoted
from idum.tables import values

MOST_ARMS = 16
FEWEST_ROWS = 10
GROUP_ROWS = 2_000
FEWEST_GROUPS = 4
MOST_GROUPS = 8
"""A curve needs few points, and held-out rows can judge only a group that has many rows."""
FEWEST_DIGITS = 3


@dataclass(frozen=True)
class FittedSizes:
    """The sizes that a model is fitted to, in rising order."""

    amounts: Floats
    """[sizes]"""
    index: Integers
    """[rows]: the size that each row counts as."""
    grouped: bool
    """Each size is the mean of a range of amounts."""

    @classmethod
    def of(cls, given: Floats) -> FittedSizes:
        """From each treated row's amount. A size with too few rows counts as the nearest other."""
        amounts, index, rows = np.unique(given, return_inverse=True, return_counts=True)
        grouped = len(amounts) > MOST_ARMS
        if grouped:
            groups = np.clip(len(given) // GROUP_ROWS, FEWEST_GROUPS, MOST_GROUPS)
            quantile = (rows.cumsum() - rows / 2) / len(given)
            index = np.unique((quantile * groups).astype(int), return_inverse=True)[1][index]
            rows = np.bincount(index)
            amounts = np.bincount(index, given) / rows
        common = amounts[rows >= min(FEWEST_ROWS, int(rows.max()))]
        index = np.abs(amounts[:, None] - common).argmin(1)[index]
        if grouped:
            common = _rounded(np.bincount(index, given) / np.bincount(index))
        return cls(common, index, grouped)


def checked_amounts(amounts: Mapping[str, object]) -> dict[str, float]:
    """`--amounts` as numbers, in rising order."""
    checked: dict[str, float] = {}
    for label, text in amounts.items():
        name = values.label(label)
        try:
            amount = float(text)  # type: ignore[arg-type]
        except TypeError, ValueError:
            amount = math.nan
        if name is None or not 0 <= amount <= values.LARGEST:
            raise IdumError(
                "--amounts should give each arm a number above 0, as in c5=5,c10=10; "
                f"got {quoted(f'{label}={text}')}."
            )
        for other, its_amount in checked.items():
            if values.loosely(other) == values.loosely(name):
                raise IdumError(f"--amounts names {quoted(name)} twice.")
            if its_amount == amount:
                raise IdumError(
                    f"--amounts gives {amount:g} to both {quoted(other)} and {quoted(name)}. Sizes "
                    "of one offer differ in amount; for different offers, leave out --amounts."
                )
        checked[name] = amount
    return dict(sorted(checked.items(), key=lambda item: item[1]))


def _rounded(means: Floats) -> Floats:
    """To so few digits that they make good names, while each stays near its own place."""
    slack = np.diff(means, prepend=0).min() / 20
    for digits in range(FEWEST_DIGITS, 17):
        rounded = np.array([float(f"{mean:.{digits}g}") for mean in means])
        if np.abs(rounded - means).max() <= slack:
            return rounded
    return means
