import gzip

import fastexcel
import numpy as np
import pandas as pd
import polars as pl
import pytest

from idum import IdumError
from idum.features.schema import describe
from idum.tables import Table, check_destination, values, write_table

CLEAN = "id,city,spend\n007,Paris,1234.5\n7,NA,\nx,Lyon,3\n"


def read(tmp_path, content, name="users.csv", **options):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Table(path, id="id", **options).read()


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace("1234.5", "1.234,5"),
        "Spring campaign\n\n" + CLEAN,
        CLEAN.replace("x,", "\n,,\nx,") + "\n\n",
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("id,city,spend", "id , city,spend "),
        CLEAN.replace("1234.5", '"$1,234.50"').replace("NA,", "NA,N/A"),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_values(tmp_path, saved):
    frame = read(tmp_path, saved)
    assert frame.columns == ["id", "city", "spend"]
    assert frame["id"].to_list() == ["007", "7", "x"]
    assert frame["city"].to_list() == ["Paris", "NA", "Lyon"]
    np.testing.assert_array_equal(values.numbers(frame["spend"]), [1234.5, np.nan, 3])


def test_gzip_and_a_named_encoding(tmp_path):
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "users.csv.gz").equals(
        read(tmp_path, CLEAN)
    )
    latin = CLEAN.replace("Lyon", "Orléans").encode("cp1252")
    assert read(tmp_path, latin, encoding="cp1252")["city"][2] == "Orléans"
    with pytest.raises(IdumError, match="--encoding"):
        read(tmp_path, latin)


@pytest.mark.parametrize("rows_before", [2, 5_000])
@pytest.mark.parametrize("row", ["9,Rome", "9,Rome,1,extra"])
def test_a_row_of_the_wrong_length_is_refused_wherever_it_is(tmp_path, rows_before, row):
    with pytest.raises(IdumError, match=f"row {rows_before + 1:,} has"):
        read(
            tmp_path,
            "id,city,spend\n" + "1,Paris,2\n" * rows_before + row + "\n" + "1,Paris,2\n" * 5,
        )


def test_a_decimal_comma_far_down_the_file_is_not_read_as_thousands(tmp_path):
    frame = read(tmp_path, "id;spend\n" + "1;2\n" * 5_000 + "2;1,250\n3;2,5\n")
    assert values.numbers(frame["spend"])[-2:].tolist() == [1.25, 2.5]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("id,spend\n", "no rows"),
        ("id,a,a\n1,2,3\n", '"a" more than once'),
        ("id;spend\n1;1,234\n", "decimal mark or a thousands separator"),
    ],
)
def test_a_refusal_names_its_cause(tmp_path, content, cause):
    with pytest.raises(IdumError, match=cause):
        read(tmp_path, content)


def test_pandas_gaps_are_missing():
    frame = pd.DataFrame({"a": [1, None], "b": ["x", None], "c": pd.array([1, None], "Int64")})
    read = Table(frame).read()
    assert [values.labels(column).to_list() for column in read] == [
        ["1", None],
        ["x", None],
        ["1", None],
    ]


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.parquet", "out.xlsx"])
def test_ids_survive_a_round_trip(tmp_path, name):
    ids = ["007", "7", "=1+1", 'a,"b"', "1e5", "12345678901234567890"]
    frame = pl.DataFrame({"id": ids, "score": range(6)})
    assert write_table([frame[:2], frame[2:]], tmp_path / name) == 6
    assert Table(tmp_path / name, id="id").read()["id"].to_list() == ids
    if name.endswith("xlsx"):
        assert (
            fastexcel.read_excel(tmp_path / name).load_sheet(0).to_polars()["id"].to_list() == ids
        )


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def batches():
        yield pl.DataFrame({"a": [1]})
        raise IdumError("bad row")

    (path := tmp_path / "out.csv").write_text("old")
    with pytest.raises(IdumError):
        write_table(batches(), path)
    assert [p.read_text() for p in tmp_path.iterdir()] == ["old"]
    with pytest.raises(IdumError, match="is the input"):
        check_destination(path, path)


def test_a_folder_of_parquet_files_is_one_table_if_they_agree(tmp_path):
    pl.DataFrame({"a": [1], "b": ["x"]}).write_parquet(tmp_path / "1.parquet")
    pl.DataFrame({"b": ["y"], "a": [2.5]}).write_parquet(tmp_path / "2.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert Table(tmp_path).read().rows() == [(1, "x"), (2.5, "y")]
    pl.DataFrame({"a": [3]}).write_parquet(tmp_path / "3.parquet")
    with pytest.raises(IdumError, match=r'"3.parquet" and the first file differ in "b"'):
        Table(tmp_path)
    (tmp_path / "older").mkdir()
    with pytest.raises(IdumError, match=r'only Parquet files.*"older"'):
        Table(tmp_path)


@pytest.mark.parametrize(
    "written",
    [
        ("03/07/2023", "25/12/2023 18:00"),
        ("7/3/2023", "12/25/2023 6:00 PM"),
        ("3 Jul 2023", "25-Dec-2023 18:00:00"),
        ("July 3, 2023", "2023-12-25T19:00+01:00"),
        ("3.7.2023", "2023/12/25 18:00"),
    ],
)
def test_a_date_is_one_day_however_it_is_written(tmp_path, written):
    pl.DataFrame({"id": written, "day": written}).write_csv(tmp_path / "a.csv")
    frame = Table(tmp_path / "a.csv", id="id").read()
    assert values.numbers(frame["day"]).tolist() == [19_541, 19_716.75]
    assert tuple(frame["id"]) == written


@pytest.mark.parametrize(
    ("days", "cause"),
    [
        (["03/07/2023", "04/07/2023"], 'Column "day", row 1: .* the day or the month first'),
        (["13/07/2023", "07/13/2023"], 'Column "day", row 1: .* the day or the month first'),
        (["3-Jul-23", "4-Jul-23"], 'Column "day", row 1: "3-Jul-23" is not a number'),
    ],
)
def test_a_date_that_could_be_two_days_is_refused(tmp_path, days, cause):
    pl.DataFrame({"n": [1, 2], "day": days}).write_csv(tmp_path / "a.csv")
    with pytest.raises(IdumError, match=cause):
        describe(Table(tmp_path / "a.csv").read()["day"])


def test_a_last_row_of_totals_is_not_a_user(tmp_path):
    (path := tmp_path / "a.csv").write_text("plan,n,city\nTotal,1,a\nBasic,2,b\nTotal,3,\n")
    assert len(Table(path).read()) == 3
    path.write_text("id,n,city\nu1,1,a\nu2,2,b\nTotal,3,\n")
    with pytest.raises(IdumError, match="row 3 seems to hold totals"):
        Table(path).read()


def test_a_file_of_ids_alone_is_read(tmp_path):
    (tmp_path / "a.csv").write_text("id\n25/12/2023\n007\n")
    assert Table(tmp_path / "a.csv", id="id").read()["id"].to_list() == ["25/12/2023", "007"]
