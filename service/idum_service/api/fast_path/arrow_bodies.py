"""Read an Arrow IPC stream of users. pyarrow checks every offset in it before polars sees it."""

from functools import lru_cache

import polars as pl
import pyarrow as pa
from flatbuffers import encode, packer
from flatbuffers.table import Table as Flat

from idum.errors import IdumError
from idum.tables import Table, find_column
from idum.tables.ids import user_ids
from idum_service.scoring.users import ID, Users, check_count

MAX_TEXT_BYTES = 2**28
_SHARING = {pa.string_view().id, pa.dictionary(pa.int8(), pa.string()).id}
# Where fields stand in the tables of the format's Message.fbs.
_HEADER, _DICTIONARY_DATA, _COMPRESSION = 8, 6, 10


def read_arrow(body: bytearray, id: str | None, features: tuple[str, ...], max_users: int) -> Users:
    """`id` names the ids' column. Without it that is "id", unless the model has such a feature."""
    try:
        if any(map(_compressed, pa.ipc.MessageReader.open_stream(body))):
            raise IdumError("Send the Arrow stream uncompressed, so that its size can be judged.")
        arrow = pa.ipc.open_stream(body).read_all()
        check_count(arrow.num_rows, max_users)
        arrow.validate(full=True)
        frame = pl.DataFrame(arrow)
        _check_text(frame, arrow)
    except (
        pa.ArrowException,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        OSError,
        UnicodeError,
    ) as error:
        cause = str(error).partition("\n")[0][:200]
        raise IdumError(f"The body is not a usable Arrow IPC stream: {cause}") from None

    column = None if id is None else Table(frame).column(id)
    if id is None and not _has_id(features):
        column = find_column(ID, frame.columns)
    if column is None:
        return Users([None] * len(frame), table=frame)
    ids = user_ids(frame.drop_in_place(column)).to_list()
    if frame.width:
        return Users(ids, table=frame, id_field=column)
    return Users(ids, [None] * len(ids), id_field=column)


def _compressed(message: pa.Message) -> bool:
    """pyarrow would inflate it, to any size, and does not say beforehand that it will."""
    path = {"record batch": [_HEADER], "dictionary": [_HEADER, _DICTIONARY_DATA]}.get(message.type)
    if path is None:
        return False
    data = message.metadata.to_pybytes()
    table = Flat(data, encode.Get(packer.uoffset, data, 0))
    for field in path:
        if not (offset := table.Offset(field)):
            return False  # pyarrow refuses a message that lacks it.
        table = Flat(data, table.Indirect(table.Pos + offset))
    return bool(table.Offset(_COMPRESSION))


def _check_text(frame: pl.DataFrame, arrow: pa.Table) -> None:
    """Many rows can point at one long text, so the body's size does not bound the table's."""
    sharing = [index for index, kind in enumerate(arrow.schema.types) if kind.id in _SHARING]
    text = len(frame) * sum(arrow.column(index).get_total_buffer_size() for index in sharing)
    if text > MAX_TEXT_BYTES:  # That was only the most that it could be.
        columns = (frame.to_series(index).cast(pl.String) for index in sharing)
        text = sum(int(column.str.len_bytes().cast(pl.Int64).sum()) for column in columns)
    if text > MAX_TEXT_BYTES:
        raise IdumError(f"The table holds over {MAX_TEXT_BYTES:,} bytes of text.")


@lru_cache(maxsize=32)
def _has_id(features: tuple[str, ...]) -> bool:
    return find_column(ID, features) is not None
