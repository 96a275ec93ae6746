"""Read what each row's offer really cost, and say how the column was understood."""

import numpy as np
import polars as pl

from idum.arrays import Flags, Floats
from idum.errors import IdumError, quoted
from idum.metrics.results import Finding
from idum.tables import values
from idum.tables.export_columns import DECIDED
from idum_training.data.finding import new_finding
from idum_training.data.roles import Roles

WANTED = "--cost needs the discount that each row was given, in money"
NOTABLE_SHARE = 0.02
"""Control's mean cost is remarked on above this part of the offers'."""


def read_costs(
    frame: pl.DataFrame, roles: Roles, offered: Flags, y: Floats
) -> tuple[Floats | None, list[Finding]]:
    """[rows]: 0 for control, and NaN where it is not known. None if there is no such column."""
    if roles.cost is None:
        return None, []
    name = roles.cost
    exported = DECIDED in frame.columns
    costs = _unsigned(values.numbers(frame[name]), offered, name)
    if not exported:
        _refuse_other_meanings(frame[name], costs[offered])

    messages = []
    blank = np.isnan(costs) & offered
    if not exported:  # There a blank says that the cost is not known.
        doubtful = blank & ((y != 0) | roles.lower_is_better)
        writes_zeros = (costs == 0).any()
        costs[blank & ~(doubtful & writes_zeros)] = 0
        if doubtful.any():
            reading = (
                "Other rows have 0, so the blanks are taken as unknown. Write 0 where no discount "
                "was given."
                if writes_zeros
                else "It has no 0 anywhere, so a blank is taken as no discount."
            )
            messages.append(
                f"Column {quoted(name)} is blank in {doubtful.sum():,} rows that may have used "
                f"their offer. {reading}"
            )
    usual, other = (
        np.nansum(costs[rows]) / max(int(rows.sum()), 1) for rows in (offered, ~offered)
    )
    if other > NOTABLE_SHARE * usual:
        messages.append(
            f"Column {quoted(name)} averages {other:,.2f} with no offer, and {usual:,.2f} with "
            "one. If it includes other promotions, offers will be priced too high, and budgets "
            "not used up. It should hold these offers' discounts alone."
        )
    return np.where(offered, costs, 0.0), [new_finding("cost", text, name) for text in messages]


def _unsigned(costs: Floats, offered: Flags, name: str) -> Floats:
    """Many exports write every discount with a minus sign."""
    rare, usual = sorted(
        (np.flatnonzero(offered & side) for side in (costs < 0, costs > 0)), key=len
    )
    if len(rare):
        problem = (
            f"{costs[rare[0]]:g} has the other sign than {len(usual):,} rows have. Write every "
            "discount with one sign, and 0 for one that was taken back"
        )
        raise values.at_row(name, int(rare[0]) + 1, problem)
    return np.abs(costs)


def _refuse_other_meanings(column: pl.Series, costs: Floats) -> None:
    """Yes, no and dates can all be read as numbers."""
    name = quoted(column.name)
    if any(map(values.is_date, column.drop_nulls().head(100))):
        raise IdumError(f"Column {name} holds dates. {WANTED}.")
    if np.array_equal(np.unique(costs[costs > 0]), [1]):
        raise IdumError(
            f"Column {name} says only yes or no. {WANTED}: multiply it by what the offer took off."
        )
