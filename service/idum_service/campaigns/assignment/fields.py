"""What a decision keeps of a user: every field that was sent, so that any later model can read it.

The model's own features are kept under its names for them. A list or an object is no feature of any
model, and is dropped.
"""

import math
from collections.abc import Sequence

import msgspec
import numpy as np
import polars as pl
import polars.selectors as cs

from idum.arrays import Matrix
from idum.features.encoder import Encoder, Json, Record, read_record
from idum.tables import as_json
from idum.tables.values import name_key
from idum_service.scoring.encoding import Encoded


class NoFeatures(Encoder):
    """The encoder of a campaign with no model: it takes any fields, and reads none."""

    def __init__(self) -> None:
        super().__init__(())

    def frame(self, frame: pl.DataFrame, first_row: int = 1) -> Matrix:
        return np.empty((len(frame), 0), np.float32)

    def packed(self, features: Json) -> bytes:
        read_record(features)
        return b""

    def matrix(self, packed: Sequence[bytes]) -> Matrix:
        return np.empty((len(packed), 0), np.float32)


def table_fields(frame: pl.DataFrame, encoder: Encoder, id: str | None = None) -> list[str]:
    """Each row as JSON, without the column `id` unless the model reads it."""
    read = encoder.columns(frame)
    plain = frame.select(~(cs.nested() | cs.binary() | cs.object()))
    others = [plain[name] for name in _others(plain.columns, read.columns) if name != id]
    kept = pl.DataFrame([*read, *others])
    return as_json(kept).to_list() if kept.width else ["{}"] * len(frame)


def request_fields(encoded: Encoded, encoder: Encoder) -> list[str]:
    """As JSON, for each row of a request that could be encoded."""
    if (table := encoded.users.table) is not None:
        fields = table_fields(table, encoder)
        return [fields[index] for index in encoded.indices]
    return [
        msgspec.json.encode(_record_fields(read_record(sent), encoder, row)).decode()
        for sent, row in zip(encoded.objects, encoded.matrix, strict=True)
    ]


def _record_fields(record: Record, encoder: Encoder, row: Matrix) -> Record:
    read = encoder.named(record, row)
    if record.keys() <= read.keys():
        return read
    others = {name: record[name] for name in _others(list(record), list(read))}
    return {**read, **{name: value for name, value in others.items() if _is_plain(value)}}


def _others(sent: Sequence[str], read: Sequence[str]) -> list[str]:
    """The names that are not among those read, nor stand for one that was sent no other way."""
    respelt = {name_key(name) for name in set(read) - set(sent)}
    unread = [name for name in sent if name not in read]
    return [name for name in unread if name_key(name) not in respelt] if respelt else unread


def _is_plain(value: object) -> bool:
    return math.isfinite(value) if isinstance(value, float) else not isinstance(value, list | dict)
