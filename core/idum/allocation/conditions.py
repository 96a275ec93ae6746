"""Conditions on users' fields, such as `{"country": ["DE", "AT"], "age": {"min": 18}}`.

Values are read as features are: `"de "` is `DE`, and `"18"` is 18. A user who lacks a field does
not meet a condition on it.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from typing import Annotated, Any, Protocol, Self

import numpy as np
import polars as pl
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    model_validator,
)

from idum.allocation.offer import optional
from idum.arrays import Flags, Floats
from idum.errors import IdumError, listed, near_spelling, quoted
from idum.tables import values

MOST_LABELS = 10_000
Reader = Callable[[object], float]


def _readable(bound: float | str) -> float | str:
    if math.isnan(values.number(bound)):
        raise ValueError("A bound is a number or a date")
    return bound


Bound = Annotated[int | float | str, AfterValidator(_readable)]


class Range(BaseModel):
    """Numbers or dates from `min` to `max`, both included."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    min: Bound | None = optional("The least value.")
    max: Bound | None = optional("The greatest value.")

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("Give a min, a max, or both")
        if values.number(self.min) > values.number(self.max):
            raise ValueError("min is above max, so nobody would meet it")
        return self

    @property
    def reader(self) -> Reader:
        """A number is not compared with a date: it may be a spreadsheet's count of days."""
        of_dates = isinstance(bound := self.max or self.min, str) and values.is_date(bound)
        return values.moment if of_dates else values.number

    def holds(self, numbers: Floats) -> Flags:
        low = -math.inf if self.min is None else values.number(self.min)
        high = math.inf if self.max is None else values.number(self.max)
        return (low <= numbers) & (numbers <= high)


def _named(label: bool | int | float | str) -> bool | int | float | str:
    if values.label(label) is None:
        raise ValueError("A blank value matches nobody")
    return label


Label = Annotated[bool | int | float | str, AfterValidator(_named)]
Labels = Annotated[
    tuple[Label, ...],
    Field(min_length=1, max_length=MOST_LABELS),
    BeforeValidator(
        lambda given: given if isinstance(given, list | tuple) else [given],
        json_schema_input_type=Annotated[list[Label], Field(min_length=1)] | Label,
    ),
]
Condition = Annotated[
    Annotated[Range, Tag("range")] | Annotated[Labels, Tag("values")],
    Discriminator(lambda given: "range" if isinstance(given, Mapping | Range) else "values"),
]
Conditions = dict[str, Condition]
"""By the field's name. A user must meet them all."""


class Fields(Protocol):
    """Some users' fields, whether or not a model reads them."""

    def __len__(self) -> int: ...

    def names(self) -> Collection[str]:
        """Those that any user was sent with."""

    def has(self, name: str) -> bool:
        """Whether any user has a value for the field."""

    def numbers(self, name: str, reader: Reader) -> Floats:
        """[users]: NaN for a user who lacks it."""

    def among(self, name: str, keys: frozenset[str]) -> Flags:
        """[users]: whether the value's `label_key` is one of these."""


def meet(users: Fields, conditions: Conditions) -> Flags:
    """[users]: who meets all the conditions."""
    met = np.ones(len(users), bool)
    for name, condition in conditions.items():
        if isinstance(condition, Range):
            met &= condition.holds(users.numbers(name, condition.reader))
        else:
            met &= users.among(name, _keys(condition))
    return met


def label_key(value: object) -> str | None:
    """The same for all spellings of a label. `true` and `yes` are 1, as in a feature."""
    label = values.label(value)
    return None if label is None else _key(label)


@lru_cache(maxsize=4_096)
def _key(label: str) -> str:
    key = values.loosely(label)
    return f"{values.TRUTH[key]:g}" if key in ("true", "false", "yes", "no") else key


@lru_cache(maxsize=1_024)
def _keys(labels: tuple[Any, ...]) -> frozenset[str]:
    return frozenset(filter(None, map(label_key, labels)))


def unknown_fields(missing: Sequence[str], known: Collection[str]) -> IdumError:
    """The error for a rule that names fields which no user has."""
    near = next(filter(None, (near_spelling(name, set(known) - {name}) for name in missing)), None)
    hint = f"Did you mean {quoted(near)}?" if near else f"Their fields are {listed(sorted(known))}."
    return IdumError(f"The rules name the field {listed(missing)}, which no user has. {hint}")


def _spelling(name: str, names: Sequence[str]) -> str | None:
    alike = values.names_like(name, names)
    if len(alike) > 1:
        raise IdumError(f"The rules name {quoted(name)}, which may be {listed(alike)}. Keep one.")
    return alike[0] if alike else None


class TableFields:
    """Users as the rows of a table."""

    def __init__(self, frame: pl.DataFrame, first_row: int = 1) -> None:
        self._frame = frame
        self._first_row = first_row

    def __len__(self) -> int:
        return len(self._frame)

    def names(self) -> Collection[str]:
        return self._frame.columns

    def has(self, name: str) -> bool:
        column = values.scalars(self._column(name))
        return (column if column.dtype.is_numeric() else values.labels(column)).count() > 0

    def numbers(self, name: str, reader: Reader) -> Floats:
        return values.numbers(self._column(name), self._first_row, reader)

    def among(self, name: str, keys: frozenset[str]) -> Flags:
        labels = values.labels(self._column(name))
        wanted = [label for label in labels.drop_nulls().unique() if _key(label) in keys]
        return labels.is_in(wanted).fill_null(False).to_numpy()

    def _column(self, name: str) -> pl.Series:
        if found := _spelling(name, self._frame.columns):
            column = self._frame[found]
            # A float32 0.1 is not quite the bound 0.1, but it is written as that.
            return column.cast(pl.String) if column.dtype == pl.Float32 else column
        return pl.repeat(None, len(self), dtype=pl.String, eager=True)


class RecordFields:
    """Users as JSON objects. A list or an object is no value."""

    def __init__(self, records: Sequence[Mapping[str, object]]) -> None:
        self.records = records
        self._read: dict[str, list[object]] = {}

    def __len__(self) -> int:
        return len(self.records)

    def names(self) -> Collection[str]:
        return set().union(*self.records)

    def has(self, name: str) -> bool:
        return any(map(label_key, self._values(name)))

    def numbers(self, name: str, reader: Reader) -> Floats:
        try:
            return np.array([reader(value) for value in self._values(name)])
        except IdumError as error:
            raise IdumError(f"The field {quoted(name)}: {error}.") from None

    def among(self, name: str, keys: frozenset[str]) -> Flags:
        return np.array([label_key(value) in keys for value in self._values(name)], bool)

    def _values(self, name: str) -> list[object]:
        if name not in self._read:
            sent = (
                user[name] if name in user else user.get(_respelt(name, tuple(user)) or name)
                for user in self.records
            )
            self._read[name] = [None if isinstance(v, list | dict) else v for v in sent]
        return self._read[name]


_respelt = lru_cache(maxsize=64)(_spelling)
