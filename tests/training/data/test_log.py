import numpy as np
import polars as pl
import pytest

from idum import IdumError
from idum_training.data import folds
from tests.support.logs import experiment, log_of

LOG = experiment(400)


def labelled(control, treated):
    return LOG.with_columns(
        t=pl.when(pl.col("t") == 1).then(pl.lit(treated)).otherwise(pl.lit(control))
    )


@pytest.mark.parametrize(
    ("control", "treated", "name"),
    [(0, 1, "1"), ("0.0", "1.0", "1"), (False, True, "true"), ("No", "Yes", "Yes")],
)
def test_a_plain_control_need_not_be_named(control, treated, name):
    log = log_of(labelled(control, treated))
    assert (log.arms.names, log.arm.tolist()) == ((name,), LOG["t"].to_list())


def test_any_other_control_must_be_named():
    with pytest.raises(IdumError, match='"5off" and "ctrl"; name one with --control'):
        log_of(labelled("ctrl", "5off"))
    with pytest.raises(IdumError, match='no control labelled "0"'):
        log_of(labelled("ctrl", "5off"), control="0")
    assert log_of(labelled("ctrl", "5off"), control="CTRL").arms.names == ("5off",)


def test_case_and_spaces_do_not_make_another_arm():
    frame = pl.concat([labelled("ctrl", "5off"), labelled(" Ctrl", "5OFF ")[:50]])
    assert log_of(frame, control="ctrl").arms.names == ("5off",)


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("y", None, 'Column "y", row 8: the value is missing'),
        ("t", None, 'Column "t", row 8: the arm is blank'),
        ("t", 2, '"2" in only 1 rows'),
    ],
)
def test_no_row_is_dropped_quietly(column, value, cause):
    with pytest.raises(IdumError, match=cause):
        log_of(LOG.with_columns(LOG[column].clone().scatter(7, value)), control=0)


def test_named_and_useless_columns_are_not_features():
    rows = pl.int_range(pl.len())
    frame = LOG.with_columns(
        who=rows,
        week=rows % 3,
        p=0.5,
        late=rows % 7,
        serial=rows + 1_000,
        mail="u" + rows.cast(str),
        same=1,
    )
    log = log_of(frame, id="who", environment="week", propensity="p", ignore=["late"])
    assert [feature.name for feature in log.features] == ["a", "b"]
    assert {f["column"]: f["kind"] for f in log.findings} == {
        "serial": "id_like",
        "mail": "id_like",
        "same": "constant",
    }
    assert "serial" in [feature.name for feature in log_of(frame, keep=["serial"]).features]


def test_a_users_rows_share_a_fold():
    ids = pl.Series(["007", "7", *map(str, range(100, 198))] * 4)
    log = log_of(
        LOG.with_columns(id=ids, week=pl.int_range(pl.len()) // 100), id="id", environment="week"
    )
    fold = folds.by_user(log, 0).reshape(4, 100)
    assert (log.unit.max(), (fold == fold[0]).all(), len(np.unique(fold))) == (99, True, 4)
    assert folds.by_environment(log) is None


def test_dates_are_grouped_in_order_and_held_out_whole():
    days = pl.date(2024, 1, 1) + pl.duration(days=pl.int_range(pl.len()) % 48)
    log = log_of(experiment(4_800).with_columns(day=days.cast(str)), environment="day")
    assert log.environments.names[:2] == ("2024-01-01 to 2024-01-04", "2024-01-05 to 2024-01-08")
    assert len(set(zip(log.environments.group, folds.by_environment(log), strict=True))) == 12
