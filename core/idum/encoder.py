"""Users' features as the model's input: float32, NaN for missing, a code for each category."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from idum import values
from idum.errors import IdumError, listed, near_spelling, quoted
from idum.features import Feature
from idum.tables import find_column

Matrix = NDArray[np.float32]
Record = Mapping[str, object]


class Encoder:
    """The one encoder behind training, the command line and the service."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self.features = tuple(features)
        self._names = frozenset(feature.name for feature in features)
        self._readers = [
            (feature.name, _coder(feature) if feature.kind == "category" else _number)
            for feature in features
        ]

    def frame(self, frame: pl.DataFrame, first_row: int = 1) -> Matrix:
        """Columns are found by name, and extra ones are passed over."""
        matrix = np.full((len(frame), len(self.features)), np.nan, np.float32)
        found = self._match(frame.columns, "column")
        for j, (feature, (_, read)) in enumerate(zip(self.features, self._readers, strict=True)):
            if feature.name not in found:
                continue
            column = frame[found[feature.name]]
            if feature.kind == "number":
                matrix[:, j] = values.numbers(column, first_row)
            else:
                labels = values.labels(column)
                distinct = labels.drop_nulls().unique()
                codes = [read(label) for label in distinct]
                matrix[:, j] = labels.replace_strict(
                    distinct, codes, default=None, return_dtype=pl.Float32
                ).to_numpy()
        return matrix

    def columns(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Only the model's features, under the model's names."""
        found = self._match(frame.columns, "column")
        return pl.DataFrame([frame[key].rename(name) for name, key in found.items()])

    def named(self, record: Record) -> Record:
        """`columns`, for one user."""
        if record.keys() == self._names:
            return record
        return {name: record[key] for name, key in self._match(record, "feature").items()}

    def record(self, record: Record) -> list[float]:
        """One user's row."""
        if not self._names <= record.keys():
            record = self.named(record)
        row = []
        for name, read in self._readers:
            try:
                row.append(read(record.get(name)))
            except IdumError as error:
                raise IdumError(f"Feature {quoted(name)}: {error}.") from None
        return row

    def unseen(self, matrix: Matrix) -> dict[str, int]:
        """How many users have the category "other", for each feature where some do."""
        counts = {
            feature.name: int((matrix[:, j] == len(feature.categories)).sum())
            for j, feature in enumerate(self.features)
            if feature.kind == "category"
        }
        return {name: count for name, count in counts.items() if count}

    def _match(self, given: Collection[str], noun: str) -> dict[str, str]:
        """The caller's spelling of each feature that they gave."""
        extra = [key for key in given if key not in self._names]
        found, needed = {}, []
        for feature in self.features:
            key = feature.name if feature.name in given else find_column(feature.name, extra)
            if key is not None:
                found[feature.name] = key
            elif not feature.optional:
                needed.append(feature.name)
        extra = [key for key in extra if key not in found.values()]
        for feature in self.features:
            if feature.name not in found and (near := near_spelling(feature.name, extra)):
                raise IdumError(
                    f"The {noun} {quoted(feature.name)} is absent, and {quoted(near)} nearly "
                    "spells it. Use the model's spelling."
                )
        if needed:
            raise IdumError(
                f"The model needs the {noun}{'s' * (len(needed) > 1)} {listed(needed)}."
            )
        return found


def _number(value: object) -> float:
    return value if type(value) is float and abs(value) <= values.LARGEST else values.number(value)


def _coder(feature: Feature) -> Callable[[object], float]:
    """A category in any case or spacing, else "other"."""
    exact = {label: float(code) for code, label in enumerate(feature.categories)}
    loose = {values.loosely(label): code for label, code in exact.items()}

    def code(value: object) -> float:
        label = values.label(value)
        if label is None:
            return math.nan
        return (
            exact[label] if label in exact else loose.get(values.loosely(label), float(len(exact)))
        )

    return code
