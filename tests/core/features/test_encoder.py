import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idum import IdumError
from idum.features.encoder import Encoder
from idum.features.schema import describe
from idum.tables import values

LOG = pl.DataFrame(
    {"age": ["31", None, "45"], "city": ["NA", "007", "Paris"], "visits": ["1", "2", "3"]}
)
ENCODER = Encoder([describe(column) for column in LOG])


def test_text_that_looks_missing_or_numeric_is_a_category_of_its_own():
    assert sorted(ENCODER.features[1].categories) == ["007", "NA", "Paris"]
    codes = [
        ENCODER.record({"city": city, "visits": 1})[1]
        for city in ("NA", "007", "Paris", "Lyon", "7")
    ]
    assert sorted(codes) == [0, 1, 2, 3, 3]


def test_a_row_of_a_file_and_a_request_encode_alike():
    sent = [
        {"age": 31, "city": "NA", "visits": 1.0},
        {"city": "007", "visits": "2"},
        {"AGE ": 45, "city": " paris", "visits": 3},
    ]
    np.testing.assert_array_equal([ENCODER.record(row) for row in sent], ENCODER.frame(LOG))
    assert np.isnan(ENCODER.frame(LOG)[1, 0])


def test_spellings_of_one_category_are_one_category():
    feature = describe(
        pl.Series(
            "city", ["Orléans", "Orléans", "ORLE\u0301ANS", "Paris", "Paris", "paris ", "PARIS"]
        )
    )
    assert feature.categories == ("Paris", "Orléans")


def test_a_date_is_read_only_where_it_is_plain():
    assert [values.number(day) for day in ("1970-02-01", "1970/02/01", "01.02.1970")] == [31] * 3
    with pytest.raises(IdumError, match="dates are written"):
        describe(pl.Series("joined", ["01/02/1970"]))


def test_only_a_feature_that_had_gaps_may_be_absent():
    with pytest.raises(IdumError, match='needs the feature "visits"'):
        ENCODER.record({"age": 3, "city": "Paris"})
    with pytest.raises(IdumError, match='"age" is absent, and "ages" nearly'):
        ENCODER.record({"ages": 3, "city": "Paris", "visits": 1})
    assert ENCODER.record({"age": 3, "city": "Paris", "visits": 1, "colour": "red"})[0] == 3


def test_a_word_among_numbers_is_an_error_with_its_row():
    with pytest.raises(IdumError, match='Column "age", row 3: "old" is not a number'):
        describe(pl.Series("age", ["31", "32", "old"]))


@pytest.mark.parametrize("value", [float("inf"), float("nan"), 1e39, "1e999", [1], 10**400])
def test_a_value_that_float32_cannot_hold_is_refused(value):
    with pytest.raises(IdumError, match='Feature "visits"'):
        ENCODER.record({"city": "Paris", "visits": value})


SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.integers(-(10**400), 10**400)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.floats().map(repr)
    | st.sampled_from(["7", "007", "-0", " 2", "+1", "1_0", "1.", "null", "NULL", "true", "-nan"])
    | st.sampled_from(["", "NA", "paris ", "1,234", "yes", "soon", "1e999", "2024-01-31", [1], {}])
)


def outcome(encode):
    try:
        return (np.asarray(encode(), np.float32).ravel() + 0).tobytes()  # -0 is 0.
    except IdumError as error:
        return str(error)


@settings(max_examples=2_000)
@given(
    st.dictionaries(
        st.sampled_from(["age", "city", "visits", "Visits", "agee"]), SCALARS, min_size=3
    )
)
def test_the_short_cut_for_json_has_no_rule_of_its_own(record):
    packed = outcome(lambda: ENCODER.matrix([ENCODER.packed(json.dumps(record).encode())]))
    assert packed == outcome(lambda: ENCODER.record(record))


@given(
    st.lists(
        st.sampled_from([None, "1.5", " 2", "nan", "-inf", "1e39", "NA", "$3", "x", "1_0"]),
        min_size=1,
    )
)
def test_the_short_cut_for_columns_has_no_rule_of_its_own(cells):
    frame = pl.DataFrame({"a": pl.Series(cells, dtype=pl.String)})
    assert outcome(lambda: values.number_columns(frame)) == outcome(
        lambda: values.numbers(frame["a"])
    )


def test_a_name_with_a_quote_is_read_from_json():
    encoder = Encoder([describe(pl.Series('size "\\', [1.5]))])
    assert encoder.matrix([encoder.packed(json.dumps({'size "\\': 2}).encode())]) == [[2]]


def test_a_spreadsheets_count_of_days_is_not_taken_for_a_date_in_2093():
    encoder = Encoder([describe(pl.Series("joined", [None, "2023-07-03"]))])
    assert encoder.frame(pl.DataFrame({"joined": ["19541", "2093-07-04"]})).tolist() == [
        [19_541],
        [45_110],
    ]
    for encode in (
        lambda: encoder.frame(pl.DataFrame({"joined": ["45110"]})),
        lambda: encoder.frame(pl.DataFrame({"joined": [45_110]})),
        lambda: encoder.packed(b'{"joined": 45110}'),
    ):
        with pytest.raises(IdumError, match="count of days"):
            encode()
