"""Read the treatment column: which label is control, and which arm each row got."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from idum.arrays import Floats, Indices, Integers
from idum.bundle.arms import written
from idum.errors import IdumError, listed, quoted
from idum.metrics.results import Finding
from idum.tables import values
from idum_training.data.amounts import (
    FEWEST_ROWS,
    MOST_ARMS,
    FittedSizes,
    checked_amounts,
)
from idum_training.data.finding import new_finding
from idum_training.data.roles import Roles

PLAIN = (("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"))
"""Pairs of labels where it is plain that the first is control."""


@dataclass(frozen=True)
class Arms:
    """The labels of a treatment column, and which of them each row got."""

    control: str
    names: tuple[str, ...]
    received: Integers
    """[rows]: 0 for control, and 1 for the first name."""
    amounts: tuple[float, ...] | None = None
    """If the arms are sizes of one offer: one for each name, rising. Control's is 0."""
    other_amounts: Mapping[str, float] = field(default_factory=dict)
    """Named sizes that are no arm here, since the log has few rows of them or none."""
    largest_amount: float | None = None
    """The most that any row got."""
    grouped: bool = False
    """Each arm is a range of amounts, and is named for their mean."""

    @property
    def labels(self) -> tuple[str, ...]:
        """Control's, then each arm's."""
        return (self.control, *self.names)

    @property
    def lasting_labels(self) -> tuple[str, ...]:
        """`labels` as any log that holds these rows would give them: its groups may differ."""
        return (self.control, *["grouped"] * len(self.names)) if self.grouped else self.labels

    @property
    def sizes(self) -> NDArray[np.intp]:
        """[1 + arms]: the number of rows in control, then in each arm."""
        return np.bincount(self.received)

    @property
    def named_amounts(self) -> dict[str, float] | None:
        """Every size that has a name, in rising order."""
        if self.amounts is None:
            return None
        every = {**dict(zip(self.names, self.amounts, strict=True)), **self.other_amounts}
        return dict(sorted(every.items(), key=lambda item: item[1]))


def read_arms(column: pl.Series, roles: Roles) -> Arms:
    """Labels that differ only in case or spacing are one arm, under its commonest spelling.

    They are sizes if `roles.amounts` says so, or if they are numbers: 0, and two or more above it.
    """
    labels = values.labels(column).rename(column.name)
    if labels.has_nulls():
        problem = "the arm is blank. Give control a label of its own, and name it with --control"
        raise values.at_row(column.name, labels.is_null().arg_true()[0] + 1, problem)
    control = values.label(roles.control)
    coded = roles.treatment in roles.categorical
    if roles.amounts and coded:
        raise IdumError(
            f"--amounts says that the arms in {quoted(column.name)} are sizes, and --categorical "
            "that they are codes. Leave out one of the two."
        )
    if roles.amounts:
        arms = _named_sizes(labels, control, checked_amounts(roles.amounts))
    else:
        sizes = None if coded else _numbered_sizes(labels, control)
        arms = sizes or _unrelated_arms(labels, control)
    if arms.sizes.min() < FEWEST_ROWS:
        raise IdumError(
            f"Column {quoted(column.name)} has {quoted(arms.labels[arms.sizes.argmin()])} in only "
            f"{arms.sizes.min()} rows, and each arm needs {FEWEST_ROWS}. Correct or remove those "
            "rows, or use a longer log."
        )
    return arms


def _unrelated_arms(labels: pl.Series, control: str | None) -> Arms:
    commonest = _commonest(labels)
    if not 2 <= len(commonest) <= 1 + MOST_ARMS:
        raise IdumError(
            f"Column {quoted(labels.name)} should have a control and 1 to {MOST_ARMS} arms. "
            f"Its labels are {listed(commonest.values())}."
        )
    control_key = _control_key(labels.name, commonest, control)
    keys = sorted(commonest, key=lambda key: key != control_key)
    received = _looked_up(labels, {key: code for code, key in enumerate(keys)}).astype(np.int64)
    return Arms(commonest[keys[0]], tuple(commonest[key] for key in keys[1:]), received)


def _named_sizes(labels: pl.Series, control: str | None, amounts: dict[str, float]) -> Arms:
    """Control may be named among the amounts, with 0."""
    commonest = _commonest(labels)
    by_key = {values.loosely(name): amount for name, amount in amounts.items()}
    zero = next((name for name, amount in amounts.items() if amount == 0), None)
    control_key = _control_key(
        labels.name, commonest, control or zero or ("0" if "0" in commonest else None)
    )
    by_key.setdefault(control_key, 0.0)
    if [key for key, amount in by_key.items() if amount == 0] != [control_key]:
        raise IdumError(
            f"In --amounts, control ({quoted(commonest[control_key])}) is 0, and no other arm is."
        )
    if missing := [label for key, label in commonest.items() if key not in by_key]:
        raise IdumError(
            f"Column {quoted(labels.name)} has {listed(missing)}, which --amounts does not name. "
            f"It names {listed(amounts)}; give every arm its amount."
        )
    if len(commonest) < 2:
        raise IdumError(f"Column {quoted(labels.name)} has only control, and no arm.")
    names = {amount: commonest.get(values.loosely(name), name) for name, amount in amounts.items()}
    return _sizes(_looked_up(labels, by_key), names | {0.0: commonest[control_key]})


def _numbered_sizes(labels: pl.Series, control: str | None) -> Arms | None:
    """None unless the labels are amounts. A stray 2 among 0s and 1s is no second size."""
    numbers = labels.cast(pl.Float64, strict=False).to_numpy()
    if not (numbers.min() == 0 < numbers.max() <= values.LARGEST):
        return None
    if control is not None and pl.Series([control]).cast(pl.Float64, strict=False)[0] != 0:
        return None
    spelt = labels if len(np.unique(numbers)) <= 1 + MOST_ARMS else labels.filter(numbers == 0)
    arms = _sizes(numbers, {float(label): label for label in _commonest(spelt).values()})
    return arms if len(arms.names) > 1 else None


def _sizes(given: Floats, names: Mapping[float, str]) -> Arms:
    """From each row's amount, and the name of each amount that has one."""
    fitted = FittedSizes.of(given[given > 0])
    received = np.zeros(len(given), np.int64)
    received[given > 0] = 1 + fitted.index
    amounts = tuple(fitted.amounts.tolist())
    return Arms(
        control=names[0],
        names=tuple(names.get(amount, written(amount)) for amount in amounts),
        received=received,
        amounts=amounts,
        other_amounts={name: each for each, name in names.items() if each not in (0, *amounts)},
        largest_amount=float(given.max()),
        grouped=fitted.grouped,
    )


def _commonest(labels: pl.Series) -> dict[str, str]:
    """Each label `loosely`, and its spelling."""
    return {
        key: key if key in PLAIN[0] else label
        for key, label in sorted(values.spellings(labels).items())
    }


def _control_key(column: str, commonest: Mapping[str, str], control: str | None) -> str:
    name = quoted(column)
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
    return values.loosely(control)


def _looked_up(labels: pl.Series, by_key: Mapping[str, float]) -> Floats:
    """[rows]: the number for each row's label, or NaN if it has none."""
    spellings = labels.unique()
    numbers = [float(by_key.get(values.loosely(label), np.nan)) for label in spellings]
    return labels.replace_strict(spellings, numbers, return_dtype=pl.Float64).to_numpy()


def pooled_rows(column: pl.Series, arms: Arms) -> Indices:
    """The rows that got a size so rare that they count as another."""
    rare = {values.loosely(name): amount for name, amount in arms.other_amounts.items()}
    return np.flatnonzero(_looked_up(values.labels(column), rare) > 0)


def size_findings(arms: Arms, roles: Roles) -> list[Finding]:
    """What was made of the amounts, where the user did not say it."""
    if arms.largest_amount is None:
        return []
    column = quoted(roles.treatment)
    said = {}
    if arms.grouped:
        said["grouped_amounts"] = (
            f"Column {column} has more than {MOST_ARMS} amounts, so they are grouped into "
            f"{len(arms.names)} sizes, each named for its mean: {listed(arms.names, MOST_ARMS)}. "
            f"Any amount up to {arms.largest_amount:g} can be offered."
        )
    elif not roles.amounts:
        said["amounts"] = (
            f"The numbers in {column} are read as sizes of one offer. If they are codes for "
            f"different offers, add --categorical {column} --control {arms.control}."
        )
    beyond = [name for name, each in arms.other_amounts.items() if each > arms.largest_amount]
    within = [name for name in arms.other_amounts if name not in beyond]
    if within and not arms.grouped:
        said["rare_amounts"] = (
            f"The log has under {FEWEST_ROWS} rows of {listed(within)}. Such a size is scored from "
            "the curve through the others, and its rows, if any, count for the nearest of them."
        )
    if beyond:
        said["untried_amounts"] = (
            f"The largest amount tried is {arms.largest_amount:g}, so {listed(beyond)} cannot be "
            "scored or offered."
        )
    return [new_finding(kind, message, roles.treatment) for kind, message in said.items()]
