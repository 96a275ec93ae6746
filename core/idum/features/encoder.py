"""Users' features as the model's input: float32, NaN for missing, a code for each category."""

import math
import struct
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Annotated, Any

import msgspec
import numpy as np
import polars as pl

from idum.arrays import Floats, Matrix
from idum.errors import IdumError, quoted, refuse_all
from idum.features.ages import Ages
from idum.features.matching import Match, match
from idum.features.schema import Feature
from idum.tables import Table, dates, values
from idum.tables.bands import read_band
from idum.tables.dates import AS_OF

Record = Mapping[str, object]
Json = bytes | msgspec.Raw
REMEMBERED_CHARACTERS = 20_000
CHUNK_ROWS = 16_384

_Number = Annotated[float, msgspec.Meta(ge=-values.LARGEST, le=values.LARGEST)]
# With the hook, 1e999 is read as an infinity, which `values.number` then refuses by name.
_decode = msgspec.json.Decoder(dict[str, Any], float_hook=float).decode


class Encoder:
    """The one encoder behind training, the command line and the service."""

    def __init__(self, features: Sequence[Feature], relied_on: Collection[str] = ()) -> None:
        """Users are refused if a date in `relied_on` cannot be given its age."""
        self.features = tuple(features)
        self.names = tuple(feature.name for feature in features)
        self._ages = Ages(features, relied_on) if any(f.ageing for f in features) else None
        if self._ages:
            features = (*features, Feature(name=AS_OF, kind="number", optional=True, date=True))
        self._read = tuple(feature.name for feature in features)
        self._coders = {j: _coder(f) for j, f in enumerate(features) if f.kind == "category"}
        self._readers = {j: f.reader for j, f in enumerate(features) if f.date or f.bands}
        self._readers |= self._coders
        if self._ages:
            self._readers[len(self.names)] = values.moment
        self._pack = struct.Struct(f"={len(features)}f").pack
        self._plain = _plain_decoder(features)
        self._remembered = lru_cache(maxsize=256)(partial(match, features))

    def settle_moment(self, table: Table) -> None:
        """Set the table's `as_of` from all its rows, since a batch may be a segment of them."""
        if not self._ages or table.as_of:
            return
        found = self._match(table.columns, "column").keys
        if AS_OF in found:
            return
        keys = [found.get(self.names[j]) for j in self._ages.columns]
        parts = [np.empty((0, len(keys)), np.float32)]
        for _, batch in table.only(list(filter(None, keys))).batches() if any(keys) else ():
            parts.append(np.full((len(batch), len(keys)), np.nan, np.float32))
            for days, key in zip(parts[-1].T, keys, strict=True):
                try:
                    days[:] = values.numbers(batch[key], reader=values.days) if key else np.nan
                except IdumError:
                    return  # `frame` names it, with its row and all else that is wrong.
        table.as_of = dates.written(self._ages.moment(np.concatenate(parts)))

    def frame(self, frame: pl.DataFrame, first_row: int = 1) -> Matrix:
        """Columns are found by name, and extra ones passed over. One error names all bad ones."""
        found = self._match(frame.columns, "column")
        given = {j: found.keys[name] for j, name in enumerate(self._read) if name in found.keys}
        try:
            refuse_all(found.problems)
            read = self._frame(frame, given, first_row)
        except IdumError:
            problems = list(found.problems)
            for j, key in given.items():
                try:
                    self._column(j, frame[key], first_row)
                except IdumError as error:
                    problems.append(str(error))
            refuse_all(problems)
            raise
        return self._aged(read)

    def _frame(self, frame: pl.DataFrame, given: dict[int, str], first_row: int) -> Matrix:
        numeric = [j for j in given if j not in self._readers]
        columns = [given[j] for j in numeric]
        numbers = frame if columns == frame.columns else frame[columns]
        if len(numeric) == len(self._read) and len(frame) <= CHUNK_ROWS:
            return values.number_columns(numbers, first_row)
        matrix = np.full((len(frame), len(self._read)), np.nan, np.float32)
        filled = slice(None) if len(numeric) == len(self._read) else numeric
        for start in range(0, len(frame) if numeric else 0, CHUNK_ROWS):
            part = values.number_columns(numbers.slice(start, CHUNK_ROWS), first_row + start)
            matrix[start : start + CHUNK_ROWS, filled] = part
        for j in given.keys() & self._readers.keys():
            matrix[:, j] = self._column(j, frame[given[j]], first_row)
        return matrix

    def _column(self, j: int, column: pl.Series, first_row: int) -> Floats:
        if j not in self._coders:
            return values.numbers(column, first_row, self._readers.get(j, values.number))
        labels = values.labels(column)
        distinct = labels.drop_nulls().unique()
        codes = [self._coders[j](label) for label in distinct]
        coded = labels.replace_strict(distinct, codes, default=None, return_dtype=pl.Float64)
        return coded.to_numpy()

    def columns(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Only the model's features, under the model's names; and `as_of`, if dates age."""
        found = self._match(frame.columns, "column").whole()
        if self._ages and AS_OF not in found and len(frame):
            table = Table(frame)
            self.settle_moment(table)
            frame = table.read()
            found = self._match(frame.columns, "column").whole()
        return pl.DataFrame([frame[key].rename(name) for name, key in found.items()])

    def named(self, record: Record, row: Matrix | None = None) -> Record:
        """`columns`, for one user. `row` is how they were encoded."""
        found = self._match(list(record), "feature").whole()
        named = {name: record[key] for name, key in found.items()}
        if self._ages and row is not None and named.get(AS_OF) is None:
            days = np.array([values.days(named.get(self.names[j])) for j in self._ages.columns])
            moment = self._ages.moment_behind(days, row)
            named[AS_OF] = None if moment is None else dates.written(moment)
        return named

    def record(self, record: Record) -> list[float]:
        """One user's row."""
        cells = self._cells(record)
        return self.matrix([self._pack(*cells)])[0].tolist() if self._ages else cells

    def _cells(self, record: Record) -> list[float]:
        found = self._match(list(record), "feature")
        problems = list(found.problems)
        row = []
        for j, name in enumerate(self._read):
            value = record[found.keys[name]] if name in found.keys else None
            try:
                row.append(self._readers.get(j, values.number)(value))
            except IdumError as error:
                problems.append(f"Feature {quoted(name)}: {error}.")
        refuse_all(problems)
        return row

    def packed(self, features: Json) -> bytes:
        """A JSON object's values as float32 bytes, for `matrix`.

        Most objects have every feature, with plain numbers, and need no reading value by
        value. Any other goes to `_cells`, which alone decides what is refused.
        """
        try:
            cells: Any = msgspec.structs.astuple(self._plain(features))
            if self._readers:
                cells = list(cells)
                for j, read in self._readers.items():
                    cells[j] = read(cells[j])
            try:
                return self._pack(*cells)
            except struct.error:
                return self._pack(*[math.nan if cell is None else cell for cell in cells])
        except ValueError, RecursionError, msgspec.MsgspecError:
            return self._pack(*self._cells(read_record(features)))

    def matrix(self, packed: Sequence[bytes]) -> Matrix:
        """The rows of one request's users."""
        return self._aged(np.frombuffer(b"".join(packed), np.float32).reshape(-1, len(self._read)))

    def _aged(self, read: Matrix) -> Matrix:
        return self._ages.aged(read) if self._ages else read

    def unseen(self, matrix: Matrix) -> dict[str, int]:
        """How many users have the category "other", for each feature where some do."""
        counts = {
            self.names[j]: int(np.count_nonzero(matrix[:, j] == len(self.features[j].categories)))
            for j in self._coders
        }
        return {name: count for name, count in counts.items() if count}

    def _match(self, given: Sequence[str], noun: str) -> Match:
        short = sum(map(len, given)) <= REMEMBERED_CHARACTERS
        return (self._remembered if short else self._remembered.__wrapped__)(tuple(given), noun)


def read_record(features: Json) -> dict[str, Any]:
    try:
        return _decode(features)
    except (msgspec.MsgspecError, RecursionError, UnicodeError) as error:
        raise IdumError(f"The features should be one JSON object of values: {error}.") from None


def _plain_decoder(features: Sequence[Feature]) -> Callable[[Json], msgspec.Struct]:
    names = {f"f{j}": feature.name for j, feature in enumerate(features)}
    kinds = [
        str | int | float | bool | None
        if f.kind == "category" or f.date or f.bands
        else _Number | None
        for f in features
    ]
    with suppress(ValueError):  # msgspec takes no name with a quote or a backslash.
        fields: list[Any] = list(zip(names, kinds, strict=True))
        # Most users have no `as_of`, but another field may be another spelling of it.
        if ageing := any(feature.ageing for feature in features):
            fields[-1] += (None,)
        shape = msgspec.defstruct("Plain", fields, rename=names, forbid_unknown_fields=ageing)
        return msgspec.json.Decoder(shape, strict=False).decode  # A CSV's numbers are text.
    return _never_plain


def _never_plain(_: Json) -> msgspec.Struct:
    raise msgspec.DecodeError


def _coder(feature: Feature) -> Callable[[object], float]:
    """A category in any case or spacing, or the band that a number is in, else "other"."""
    exact = {label: float(code) for code, label in enumerate(feature.categories)}
    loose = {values.loosely(label): code for label, code in exact.items()}
    bands = {code: read_band(label) for label, code in exact.items() if feature.bands}

    def code(value: object) -> float:
        label = values.label(value)
        if label is None:
            return math.nan
        if label in exact:
            return exact[label]
        if (key := values.loosely(label)) in loose:
            return loose[key]
        if bands:
            with suppress(IdumError):
                number = values.number(label)
                # At an edge that two bands share, as 10 in 0-10 and 10-20, the upper one has it.
                if around := [(b.low, code) for code, b in bands.items() if b and number in b]:
                    return max(around)[1]
        return float(len(exact))

    return code
