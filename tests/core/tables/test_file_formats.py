import gzip
import shutil
import zipfile
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from idum import IdumError
from idum.tables import Table, values, write_table
from idum.tables.ids import user_ids
from idum.tables.parquet import parquet_files

WORKBOOK = Path(__file__).parents[2] / "fixtures/users.xls"
FRAME = pl.DataFrame({"id": ["007", "7"], "city": ["Paris", "Lyon"]})


@pytest.mark.parametrize("name", ["users.xls", "USERS.XLSX", "users.csv"])
def test_an_old_workbook_is_read_whatever_it_is_called(tmp_path, name):
    frame = Table(shutil.copy(WORKBOOK, tmp_path / name), id="id").read()
    assert frame["id", "city"].rows() == [("007", "Orléans"), ("7", "NA")]
    assert values.numbers(frame["spend"])[0] == 1234.5
    assert values.numbers(frame["joined"]).tolist() == [19_541, 19_716]


@pytest.mark.parametrize("suffix", [".parquet", ".csv.gz", ".xlsx", ".csv"])
@pytest.mark.parametrize("name", ["a.parquet.gzip", "a.snappy.parquet.gz", "a.xls", "000000_0"])
def test_a_files_content_says_what_it_is(tmp_path, suffix, name):
    write_table([FRAME], tmp_path / f"written{suffix}")
    path = (tmp_path / f"written{suffix}").rename(tmp_path / name)
    assert Table(path, id="id").read().equals(FRAME)


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.csv", FRAME.write_csv())


def cut_short(path):
    FRAME.write_parquet(path)
    path.write_bytes(path.read_bytes()[:-20])


def parquet_in_gzip(path):
    FRAME.write_parquet(path)
    path.write_bytes(gzip.compress(path.read_bytes()))


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: path.write_text("<html><table><tr><td>1"), "a web page"),
        (FRAME.write_ipc, "an Arrow file"),
        (FRAME.write_ndjson, "JSON"),
        (zipped, "a zip archive"),
        (cut_short, "cut short"),
        (parquet_in_gzip, "Unpack it"),
    ],
)
def test_a_file_that_is_not_read_is_called_what_it_is(tmp_path, write, cause):
    write(tmp_path / "a.xls")
    with pytest.raises(IdumError, match=cause):
        Table(tmp_path / "a.xls").read()


UUIDS = [UUID(int=0), UUID("81f6da5a-53f2-4e6c-a5e5-80410cd588b6")]
AMOUNTS = [Decimal(0), Decimal(700), Decimal("7.5"), Decimal(12345678901234567890123)]


@pytest.mark.parametrize("by_arrow", [True, False])
@pytest.mark.parametrize(
    ("ids", "texts"),
    [
        (pa.array([id.bytes for id in UUIDS], pa.uuid()), UUIDS),
        (pa.array(AMOUNTS, pa.decimal128(38, 9)), AMOUNTS),
        (pa.array(AMOUNTS, pa.decimal256(76, 38)), AMOUNTS),
        (pa.array(AMOUNTS[:2], pa.decimal128(38, 0)), AMOUNTS[:2]),
    ],
)
def test_typed_ids_are_the_text_that_people_know(tmp_path, ids, texts, by_arrow):
    pq.write_table(pa.table({"User Id": ids}), tmp_path / "a.parquet", store_schema=by_arrow)
    frame = Table(tmp_path / "a.parquet", id="user_id").read()
    assert user_ids(frame["User Id"]).to_list() == list(map(str, texts))


def test_no_type_of_column_stops_the_others_from_being_read(tmp_path):
    huge, rows = pa.decimal256(76, 38), 70_000
    odd = {
        "huge": pa.scalar(Decimal("7.5"), huge),
        "nested": pa.scalar([Decimal(1)], pa.list_(huge)),
        "view": pa.scalar([1], pa.list_view(pa.int8())),
        "map": pa.scalar([("a", 1)], pa.map_(pa.string(), pa.int8())),
        "at": pa.scalar(datetime(1970, 1, 2, 12, tzinfo=UTC), pa.timestamp("us", "+05:30")),
    }
    columns = {name: pa.array([cell.as_py()] * rows, cell.type) for name, cell in odd.items()}
    pq.write_table(pa.table({"n": range(rows), **columns}), tmp_path / "a.parquet")
    table = Table(tmp_path / "a.parquet")
    part = table.part(66_000, 2).read()
    assert table.count() == rows
    assert part["n"].to_list() == [66_000, 66_001]
    assert [values.numbers(part[name])[0] for name in ("huge", "at")] == [7.5, 1.5]
    with pytest.raises(IdumError, match='Column "nested" holds List'):
        values.numbers(part["nested"])


def test_partitions_are_columns_of_the_folder_and_of_each_file(tmp_path):
    log = pl.DataFrame({"n": [1, 2, 3], "week": [3, 3, 4], "city": ["a/b c", "007", None]})
    pq.write_to_dataset(log.to_arrow(), tmp_path / "log", partition_cols=["week", "city"])
    whole = Table(tmp_path / "log").read()
    assert whole.sort("n").rows() == [(1, "3", "a/b c"), (2, "3", "007"), (3, "4", None)]
    assert pl.concat(Table(file).read() for file in parquet_files(tmp_path / "log")).equals(whole)


@pytest.mark.parametrize(
    ("marker", "inside", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "", "Delta Lake"),
        ("_delta_log/00000000000000000000.json", "week=3", "Delta Lake"),
        ("metadata/v1.metadata.json", "", "Iceberg"),
        ("metadata/v1.metadata.json", "data/week=3", "Iceberg"),
        (".hoodie/hoodie.properties", "", "Hudi"),
    ],
)
def test_a_folder_whose_log_says_which_files_count_is_refused(tmp_path, marker, inside, kind):
    for path in (tmp_path / marker, tmp_path / inside / "replaced.parquet"):
        path.parent.mkdir(parents=True, exist_ok=True)
        FRAME.write_parquet(path)
    with pytest.raises(IdumError, match=f"{kind} table.*deleted or replaced"):
        Table(tmp_path / inside)
