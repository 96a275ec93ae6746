import msgspec
import polars as pl
import pytest

from idum.drift import offline
from idum.drift.feed import FeedCheck, Signs
from idum.tables import Table
from idum_service.campaigns.recent_feed import Recent
from tests.support.logs import shop_users

USERS = shop_users(1_200)
GAP = pl.lit(None, pl.Float64)


def swap(first, second):
    return {first: pl.col(second), second: pl.col(first)}


def signs(check, model, users):
    matrix = model.scorer.encoder.frame(users)
    return check.signs(matrix, model.scorer(matrix).ood)


def first_alarm(model, users, each=10):
    """After healthy traffic: how many of these users it takes, and the features that are named."""
    check, recent = FeedCheck(model.scorer), Recent()
    assert recent.add(signs(check, model, USERS[:600]), 600) == []
    for number, part in enumerate(users.iter_slices(each), 1):
        recent = msgspec.json.decode(msgspec.json.encode(recent), type=Recent)
        if broken := recent.add(signs(check, model, part), len(part)):
            return number * each, broken
    return None


def drift(model, *parts):
    counts = offline.count_table(model.scorer, Table(pl.concat(parts, how="vertical_relaxed")))
    return offline.report(model.manifest, counts)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"basket": pl.col("basket") * 100}, {"basket"}),
        ({"basket": pl.col("basket") / 100}, {"basket"}),
        ({"recency": GAP}, {"recency"}),
        ({"recency": pl.col("recency") * 24}, {"recency"}),
        ({"channel": "via " + pl.col("channel")}, {"channel"}),
        (swap("channel", "region"), {"channel"}),
        (swap("recency", "orders"), {"recency", "orders"}),
        (swap("orders", "age"), {"orders"}),
        (swap("recency", "age"), {"recency"}),
        ({"basket": pl.col("basket") * 100, "age": pl.col("age") * 365}, {"basket"}),
    ],
)
def test_a_broken_feed_is_named_soon_and_drift_agrees(model, change, named):
    broken = USERS[600:].with_columns(**change)
    users, names = first_alarm(model, broken)
    assert users <= 220
    assert set(names) <= named
    report = drift(model, USERS[: 1_000 - users], broken[:users])
    assert report["status"] == "drifted"
    assert all(report["features"][name]["matters"] for name in names)


@pytest.mark.parametrize(
    "change",
    [{"age": pl.col("age") * 100}, {"age": GAP}, {"region": "new " + pl.col("region")}],
)
def test_the_same_in_a_feature_that_does_not_matter_is_benign(model, change):
    changed = USERS.with_columns(**change)
    assert first_alarm(model, changed[:600]) is None
    assert drift(model, changed)["status"] == "benign"


@pytest.mark.parametrize("harmless", [{}, {"age": pl.col("age") * 100}, {"region": pl.lit("new")}])
@pytest.mark.parametrize(
    "segment",
    [
        pl.col("recency") > 90,
        pl.col("orders") == 0,
        pl.col("channel") == "store",
        pl.col("basket") > 90,
    ],
)
def test_a_segment_is_no_broken_feed(model, segment, harmless):
    users = shop_users(12_000).filter(segment).with_columns(**harmless)
    assert first_alarm(model, users[:400], each=50) is None


def test_a_few_bad_users_are_no_broken_feed(model):
    some = pl.when(pl.int_range(pl.len()) % 3 == 0).then(100).otherwise(1)
    assert first_alarm(model, USERS.with_columns(pl.col("basket") * some), each=50) is None


def test_a_files_chunks_count_by_their_size(model):
    check = FeedCheck(model.scorer)
    parts = [signs(check, model, users) for users in (USERS, USERS.with_columns(recency=GAP))]
    assert Recent().add(Signs.pooled(parts, [9_000, 1_000]), 1_000) == []
    assert Recent().add(Signs.pooled(parts, [1_000, 9_000]), 1_000) == ["recency"]
    assert Recent().add(parts[1], 49) == []
