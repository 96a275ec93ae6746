import json

import numpy as np
import polars as pl
import pytest

from idum import IdumError
from idum.features.encoder import Encoder
from idum.features.schema import Feature, describe, describe_all
from idum.tables import Table, find_column, values


def column(cells):
    return pl.Series("x", cells.split("|"))


def encoded(feature, *cells):
    """The same from a file and from JSON."""
    encoder = Encoder([feature])
    rows = encoder.matrix([encoder.packed(json.dumps({"x": cell}).encode()) for cell in cells])
    np.testing.assert_array_equal(rows, encoder.frame(pl.DataFrame({"x": list(map(str, cells))})))
    return rows[:, 0].tolist()


@pytest.mark.parametrize("cells", ["Y|N", "y|n|Yes|NA", "t|f", "Y|N|1|0"])
def test_a_column_of_yes_and_no_is_ones_and_zeros(cells):
    assert values.numbers(column(cells))[:2].tolist() == [1, 0]
    assert encoded(describe(column(cells)), "Y", "N", True, 0) == [1, 0, 1, 0]


@pytest.mark.parametrize("cells", ["N|N|N|S", "N|F", "F|M", "Y|N|U", "N|N", "T|N"])
def test_other_letters_stay_categories(cells):
    assert set(describe(column(cells)).categories) == set(cells.split("|"))


def test_a_full_stop_or_padding_makes_no_new_category():
    feature = describe(column("web|web|web.|app|app\0\0|1.|1"))
    assert (feature.categories[0], len(feature.categories)) == ("web", 4)
    assert encoded(feature, "Web.", "web\0") == [0, 0]


def test_a_model_that_holds_y_and_n_as_categories_reads_them_so():
    stored = Feature(name="x", kind="category", categories=("Y", "N"))
    assert encoded(stored, "Y", "n", "maybe") == [0, 1, 2]


@pytest.mark.parametrize(
    "written",
    [
        "2024-07-06 10:30:00 UTC",
        "2024-07-06 10:30:00.000000 UTC",
        "2024-07-06T10:30:00Z",
        "2024-07-06 10:30 GMT",
        "2024-07-06 12:30:00 +0200",
        "2024-07-06 12:30:00+02",
        "2024-07-06 16:00:00 UTC+5:30",
        "2024-07-06 12:30:00 +0200 CEST",
        "2024-07-06 12:30:00 Europe/Berlin",
        "2024-07-06T12:30+02:00[Europe/Berlin]",
        "Jul 6, 2024, 3:30 AM PDT",
        "Sat, 06 Jul 2024 10:30:00 GMT",
    ],
)
def test_a_time_is_one_moment_however_its_zone_is_written(written):
    assert values.number(written) == 19_910.4375
    assert describe(pl.Series("x", [written])).date


def test_a_zone_that_could_be_several_is_refused():
    with pytest.raises(IdumError, match='"IST" does not name one time zone'):
        describe(column("2024-07-06 10:30:00 IST"))


@pytest.mark.parametrize(
    "written",
    ["($1,230.50)", "(1230.5)", "$ (1,230.50)", "1230.50-", "(1.230,50 €)", "1.230,50-", "-1230,5"],
)
def test_an_accountants_negative_is_negative(tmp_path, written):
    (tmp_path / "a.csv").write_text(f"n;spend\n1;{written}\n2;4\n")
    assert values.numbers(Table(tmp_path / "a.csv").read()["spend"]).tolist() == [-1230.5, 4]


@pytest.mark.parametrize("written", ["(-30)", "(30", "(none)", "(nan)", "(2024-01-01)", "5+"])
def test_what_only_looks_like_a_number_is_refused(written):
    with pytest.raises(IdumError, match="is not a number"):
        values.number(written)


@pytest.mark.parametrize("header", ["User Id", "userId", "USER-ID", "user.id", " user_id"])
def test_a_name_is_found_however_its_words_are_joined(header):
    assert find_column("user_id", ["id", header]) == header
    encoder = Encoder([Feature(name="user_id", kind="number")])
    assert encoder.frame(pl.DataFrame({header: [3]})) == encoder.record({header: 3}) == [3]


def test_names_that_would_collide_stay_distinct_or_ambiguous():
    table = Table(pl.DataFrame({"user id": [1], "userid": [2]}))
    assert [table.column(name) for name in ("User Id", "UserID")] == ["user id", "userid"]
    with pytest.raises(IdumError, match="could be any of them"):
        table.column("user_id")
    for name, other in (("c1.5", "c15"), ("x_1_2", "x12"), ("-10", "10"), ("_id", "id")):
        assert find_column(name, [other]) is None

    both = Encoder([Feature(name=name, kind="number", optional=True) for name in ("a_b", "ab")])
    assert both.record({"AB": 2, "A B": 1}) == [1, 2]
    with pytest.raises(IdumError, match="not clear"):
        both.record({"A B": 1})
    with pytest.raises(IdumError, match="not clear"):
        Encoder(both.features[:1]).record({"A B": 1, "a-b": 2})


@pytest.mark.parametrize(
    ("cells", "number", "band"),
    [
        ("1|2|3|4|5+", 7, "5+"),
        ("1|2|3|4 or more|1", 4, "4 or more"),
        ("<18|18-24|25 to 34|65+", 18, "18-24"),
        ("<18|18-24|25 to 34|65+", 17.5, "<18"),
        ("0|0|0|0|1-2|>2", 3, ">2"),
        ("$0-$50|$50-$1,000", 50, "$50-$1,000"),
    ],
)
def test_bands_are_categories_and_a_number_finds_its_band(cells, number, band):
    feature = describe(column(cells))
    assert set(feature.categories) == set(cells.split("|"))
    assert encoded(feature, band, number) == [feature.categories.index(band)] * 2


def test_many_numbers_with_open_ends_stay_numbers():
    feature = describe(pl.Series("x", ["<18", *map(str, range(18, 90)), "90+"]))
    assert encoded(feature, "<18", 40, "90+") == [18, 40, 90]


@pytest.mark.parametrize("stray", ["old", "N", "5+", "3-8"])
def test_a_stray_value_among_real_numbers_is_an_error(stray):
    with pytest.raises(IdumError, match=r"row 31: .* is not a number"):
        describe(pl.Series("x", [*map(str, range(30)), stray]))


def test_one_message_names_every_refused_column():
    good = pl.DataFrame({name: ["1", "2", "3"] for name in ("age", "fine", "rate", "spend")})
    bad = good.with_columns(age=pl.Series(["1", "2", "old"]), rate=pl.Series(["1", "2%", "3"]))
    encoder = Encoder(describe_all(good))
    for read, names in (
        (lambda: describe_all(bad), ["age", "rate"]),
        (lambda: encoder.frame(bad.drop("spend")), ["age", "rate", "spend"]),
        (lambda: encoder.record({"age": "old", "fine": 1, "rate": "2%"}), ["age", "rate", "spend"]),
    ):
        with pytest.raises(IdumError) as refusal:
            read()
        assert [name for name in good.columns if f'"{name}"' in str(refusal.value)] == names
