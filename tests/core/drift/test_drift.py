import json

import numpy as np
import polars as pl
import pytest

from idum.bundle.drift_reference import Channel
from idum.drift import offline
from idum.drift.binning import Binner
from idum.drift.detection import judge
from idum.tables import Table
from tests.support.logs import shop_users

OUTPUTS = [
    Channel(kind=kind, name=kind, edges=(0.5,), counts=(1_000, 0, 0))
    for kind in ("uplift", "representation", "ood")
]


def channel(column, categories=0):
    column = np.array(column, np.float32)
    empty = (
        Channel.of_categories("feature", "x", categories)
        if categories
        else Channel.of_numbers("feature", "x", column)
    )
    return empty.model_copy(
        update={"counts": tuple(counted(empty, column)[: empty.bins]), "dependence": 1.0}
    )


def counted(watched, column):
    return Binner([watched, *OUTPUTS])(
        np.array(column, np.float32)[:, None], np.zeros((len(column), 3), np.float32)
    )


def judged(watched, column, earlier=()):
    return judge(
        [watched, *OUTPUTS], counted(watched, column), counted(watched, [*earlier, *column])
    )


def test_an_empty_bin_gives_a_finite_figure_and_few_rows_no_alarm():
    result = judged(channel([0] * 50 + [1] * 49 + [2], 3), [0] * 10 + [1] * 10)
    assert (result["status"], result["features"]["x"]["drifted"]) == ("insufficient_data", False)
    json.dumps(result, allow_nan=False)
    assert judged(channel([0, 1], 2), [])["rows"] == 0


@pytest.mark.parametrize("values", [[0.1, 0.2], [0.1]])
def test_rounding_is_not_drift(values):
    for nudge in (1e-7, -1e-7):
        assert judged(channel(values * 5_000), np.add(values * 500, nudge))["features"]["x"][
            "psi"
        ] == pytest.approx(0, abs=1e-6)


def test_nulls_and_a_new_category_are_drift():
    normal = np.random.default_rng(0).normal(size=5_000)
    assert (
        judged(channel(normal), np.where(np.arange(500) < 490, np.nan, normal[:500]))["status"]
        == "drifted"
    )
    assert judged(channel([0, 1] * 2_500, 2), [0, 1] * 240 + [2] * 20)["status"] == "drifted"


@pytest.mark.parametrize("rows", [200, 2_000, 50_000])
def test_unchanged_traffic_rarely_alarms_whatever_the_sizes(rows):
    rng, alarms = np.random.default_rng(rows), 0
    for _ in range(150):
        alarms += (
            judged(channel(rng.lognormal(size=1_000)), rng.lognormal(size=rows))["status"]
            != "stable"
        )
    assert alarms <= 2


def test_a_certain_but_tiny_shift_is_stable():
    rng = np.random.default_rng(0)
    assert (
        judged(channel(rng.normal(size=200_000)), rng.normal(0.08, size=200_000))["status"]
        == "stable"
    )


def test_the_long_window_shows_a_slight_shift_only_while_it_lasts():
    rng = np.random.default_rng(0)
    watched, earlier = channel(rng.normal(size=50_000)), rng.normal(0.3, size=20_000)
    slight = np.quantile(earlier, np.linspace(0.003, 0.997, 100))
    assert [judged(watched, slight)["status"], judged(watched, slight, earlier)["status"]] == [
        "stable",
        "drifted",
    ]
    assert judged(watched, rng.normal(size=1_000), earlier)["status"] == "stable"


@pytest.mark.parametrize(
    ("change", "status", "named"),
    [
        ({}, "stable", []),
        ({"recency": pl.col("recency") + 9}, "drifted", ["recency"]),
        ({"age": pl.col("age") + 4}, "benign", ["age"]),
        ({"basket": pl.col("basket") * 100}, "drifted", ["basket"]),
    ],
)
def test_the_status_knows_what_the_model_depends_on(model, change, status, named):
    counts = offline.count_table(model.scorer, Table(shop_users(2_000).with_columns(**change)))
    result = offline.report(model.manifest, counts)
    assert (
        result["status"],
        [name for name, row in result["features"].items() if row["drifted"]],
    ) == (status, named)
    assert offline.page(model.manifest, counts).count("<h3>") == len(named)


def test_a_change_in_how_features_go_together_is_drift(model):
    users = shop_users(5_000)
    users = users.sort("recency").with_columns(
        channel=users["channel"].sort(), basket=users["basket"].sort()
    )
    result = offline.report(model.manifest, offline.count_table(model.scorer, Table(users)))
    assert (result["status"], any(row["drifted"] for row in result["features"].values())) == (
        "drifted",
        False,
    )
    assert result["representation"]["drifted"]
