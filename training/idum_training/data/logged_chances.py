"""Read the chances that a log itself records: a `--propensity` column, or a campaign's export."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from idum.arrays import Floats, Indices
from idum.errors import IdumError, quoted
from idum.tables import find_column, values
from idum.tables.export_columns import PREFIX, PROPENSITY, chance_column
from idum_training.data.arms import Arms


@dataclass(frozen=True)
class LoggedChances:
    """The propensities that were recorded when the offers were given out."""

    column: str | None
    received: Floats
    """[rows]: the probability of the arm that the row got."""
    every_arm: Floats | None
    """[rows, 1 + arms], where the log tells that much."""

    def take(self, rows: Indices | slice) -> LoggedChances:
        every_arm = None if self.every_arm is None else self.every_arm[rows]
        return LoggedChances(self.column, self.received[rows], every_arm)


def read_chances(frame: pl.DataFrame, arms: Arms, column: str | None) -> LoggedChances | None:
    """The logged chances, from a campaign's export or else from `column`; None with neither.

    An export's columns are found without being named, its own `propensity` included.
    """
    if (exported := _exported(frame, arms)) is not None:
        for name in (PREFIX + PROPENSITY, PROPENSITY):
            column = column or find_column(name, frame.columns)
        return LoggedChances(column, exported[np.arange(len(frame)), arms.received], exported)
    if column is None:
        return None
    received = _of_arm_received(_probabilities(frame[column]), arms, column)
    if len(arms.names) > 1:
        return LoggedChances(column, received, None)
    treated = np.where(arms.received == 1, received, 1 - received)
    return LoggedChances(column, received, np.column_stack([1 - treated, treated]))


def filled(column: pl.Series, cure: str) -> Floats:
    """The column's numbers. A gap is an error that ends with `cure`."""
    numbers = values.numbers(column)
    if len(gaps := np.flatnonzero(np.isnan(numbers))):
        problem = f"the value is missing ({len(gaps):,} are, in all). {cure}"
        raise values.at_row(column.name, int(gaps[0]) + 1, problem)
    return numbers


def _probabilities(column: pl.Series) -> Floats:
    chances = filled(column, "Fill it in, or remove the row")
    if len(wrong := np.flatnonzero((chances < 0) | (chances > 1))):
        problem = f"{chances[wrong[0]]:g} is not a probability between 0 and 1"
        raise values.at_row(column.name, int(wrong[0]) + 1, problem)
    return chances


def _exported(frame: pl.DataFrame, arms: Arms) -> Floats | None:
    """Every arm's chance, given that the row got control or one of the arms that the log has."""
    every = [name for name in frame.columns if name.startswith(chance_column(""))]
    names = [find_column(chance_column(arm), every) for arm in arms.names]
    if None in names:
        return None
    columns = {name: _probabilities(frame[name]) for name in every}
    control = (1 - np.sum(list(columns.values()), 0)).round(12).clip(0)
    chances = np.column_stack([control, *(columns[name or ""] for name in names)])
    if len(wrong := np.flatnonzero(chances[np.arange(len(frame)), arms.received] == 0)):
        raise IdumError(
            f"Row {wrong[0] + 1:,} got an arm of which its {chance_column('')} columns "
            "give it no chance."
        )
    return chances / chances.sum(1, keepdims=True)


def _of_arm_received(logged: Floats, arms: Arms, column: str) -> Floats:
    """[rows]: the chance of the arm received, from a column that may be read in two ways.

    With one arm, the column may instead hold every row's chance of that arm. The treated rows read
    the same either way. Under the right reading the inverse chances of control's rows, and of each
    arm's, add up to the rows that could have got either.
    """
    control = arms.received == 0
    readings = [logged, np.where(control, 1 - logged, logged)][: 1 + (len(arms.names) == 1)]
    readings = [reading for reading in readings if reading.min() > 0]
    if not readings:
        raise IdumError(f"Column {quoted(column)} gives some row no chance of the arm that it got.")

    def misfit(reading: Floats) -> float:
        inverses = (reading < 1) / reading
        ratio = (1 + inverses[control].sum()) / (1 + inverses[~control].sum())
        return abs(float(np.log(ratio * len(arms.names))))

    best = min(readings, key=misfit)
    largest = np.bincount(arms.received, 1 / best).max()
    noise = np.sqrt(np.bincount(arms.received, best**-2)).max()
    if not 0.5 * len(best) <= largest <= 1.25 * len(best) + 5 * noise:
        raise IdumError(
            f"Column {quoted(column)} does not agree with how often each arm was given. It should "
            "hold each row's probability of the arm that it got."
        )
    return best
