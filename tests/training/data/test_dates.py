"""A date that only ages does no harm, though the effect depends on it."""

from contextlib import closing
from datetime import date, timedelta
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from idum import IdumError
from idum.bundle.store import Store
from idum.drift import offline
from idum.drift.feed import FeedCheck
from idum.features.encoder import Encoder
from idum.features.schema import Feature, describe, describe_all
from idum.settings import settings
from idum.tables import Table, as_json
from idum_service.campaigns.recent_feed import Recent
from idum_service.campaigns.reporting.export import Export
from idum_service.features.store import FeatureStore
from idum_training import evaluate, train
from tests.support.desk import Desk
from tests.support.logs import log_of

END = date(2021, 6, 30)
LATER = END + timedelta(91)
TODAY = date(2025, 3, 1)


@pytest.fixture(autouse=True)
def fixed_day(monkeypatch):
    noon = ((TODAY - date(1970, 1, 1)).days + 0.5) * 86_400
    monkeypatch.setattr("idum.features.ageing.time", SimpleNamespace(time=lambda: noon))


def visitors(rows, day, seed=1):
    """The offer works on those who have stayed away for over 120 days."""
    rng = np.random.default_rng(seed)
    away = rng.integers(300, size=rows)
    a = rng.normal(size=rows)
    t = rng.integers(2, size=rows)
    return pl.DataFrame(
        {
            "last_visit": np.datetime64(day) - away,
            "born": np.datetime64("2003-01-01") - rng.integers(60 * 365, size=rows),
            "a": a,
            "t": t,
            "y": (rng.random(rows) < 0.2 + 0.05 * (a > 0) + 0.4 * t * (away > 120)).astype(int),
        }
    )


def away(users, day):
    return (day - users["last_visit"]).dt.total_days().to_numpy()


@pytest.fixture(scope="module")
def dated(tmp_path_factory):
    store = tmp_path_factory.mktemp("dated")
    log = visitors(4_000, END, seed=0)
    return train(log, treatment="t", outcome="y", model="tarnet", store=store, device="cpu")


def packed(encoder, users):
    return [encoder.packed(text.encode()) for text in as_json(users)]


def test_a_last_visit_ages_and_a_birth_date_does_not(dated):
    assert [f.name for f in dated.manifest.features if f.ageing] == ["last_visit"]


@pytest.mark.parametrize("day", [LATER, END - timedelta(200), TODAY])
def test_the_same_users_at_another_time_get_the_same_scores(dated, day):
    then = visitors(2_000, END)
    now = visitors(2_000, day)
    scores = dated.score(now)
    assert scores.equals(dated.score(then))
    assert scores["uplift_1"].filter(away(now, day) > 150).mean() > 0.3
    assert scores["uplift_1"].filter(away(now, day) < 90).mean() < 0.1
    counts = offline.count_table(dated.scorer, Table(now))
    assert offline.report(dated.manifest, counts)["status"] == "stable"
    encoder = dated.scorer.encoder
    np.testing.assert_array_equal(encoder.matrix(packed(encoder, now)), encoder.frame(then))


def test_an_old_log_is_judged_as_well_as_one_of_the_logs_own_time(dated):
    own, older = (evaluate(visitors(2_000, day), dated) for day in (END, END - timedelta(400)))
    assert own == older


def test_a_large_file_sorted_by_date_has_one_moment(dated):
    users = visitors(60_000, LATER).sort("last_visit")
    assert dated.score(users).equals(dated.score(users.with_columns(as_of=LATER)))


@pytest.mark.parametrize("fewest_days", [45, 91, 150])
def test_a_segment_is_aged_rightly_or_refused(dated, fewest_days):
    def lapsed(day):
        users = visitors(3_000, day)
        return users.filter(away(users, day) >= fewest_days)

    right = dated.score(lapsed(LATER).with_columns(as_of=LATER))
    assert dated.score(lapsed(END)).equals(right)
    assert dated.score(lapsed(TODAY)).equals(right)
    with pytest.raises(IdumError, match=r'"last_visit" as an age.*"as_of"'):
        dated.score(lapsed(LATER))
    Encoder(dated.manifest.features).frame(lapsed(LATER))  # Where nothing depends on it.


@pytest.mark.parametrize(
    ("log_end", "day"), [(END, END), (END, TODAY), (TODAY - timedelta(91), TODAY)]
)
def test_a_single_user_has_their_true_age(log_end, day):
    encoder = Encoder([describe(visitors(1_000, log_end)["last_visit"])], ["last_visit"])
    for days in (0, 30, 250):
        assert encoder.record({"last_visit": str(day - timedelta(days))}) == [days]
    for name in ("as_of", "asOf"):
        user = pl.DataFrame({"last_visit": ["2022-01-01"], name: ["2022-01-31"]})
        assert encoder.matrix(packed(encoder, user)) == encoder.frame(user) == [[30]]
    assert encoder.record({"last_visit": "2022-01-02", "as_of": "2022-01-01"}) == [0]
    with pytest.raises(IdumError, match='"20220131" is not a date'):
        encoder.frame(pl.DataFrame({"last_visit": ["2022-01-01"], "as_of": [20220131]}))


def test_single_users_who_cannot_be_aged_pause_a_campaign_by_name(dated):
    def alarms(users):
        check = FeedCheck(dated.scorer)
        recent = Recent()
        encoder = dated.scorer.encoder
        rows = [encoder.matrix([user]) for user in packed(encoder, users)]
        return [recent.add(check.signs(row, dated.scorer(row).ood), 1) for row in rows]

    assert alarms(visitors(100, LATER))[-1] == ["last_visit"]
    assert not any(alarms(visitors(100, LATER).with_columns(as_of=LATER)))
    assert not any(alarms(visitors(100, TODAY)))


def test_a_campaigns_export_of_several_months_gives_the_true_ages(dated, tmp_path):
    with closing(FeatureStore(settings(database_url=f"sqlite:///{tmp_path}/a.db"))) as features:
        desk = Desk(features, Store(dated.path.parent))
        ages = []
        desk.put(offers={"1": {"cost": 1}}, audience=3_000)
        for month, send in enumerate((desk.ask, desk.mail, desk.ask)):
            day = LATER + timedelta(30 * month)
            users = visitors(1_000, day, month).with_row_index("user_id", 1_000 * month)
            list(send(users.cast(pl.String)))
            ages += away(users, day).tolist()
        log = pl.concat(Export.of(desk.ledger, desk.store, "spring", everything=True).batches())
    log = log["last_visit", "born", "as_of"]
    retrained = describe_all(log)
    assert [f.name for f in retrained] == ["last_visit", "born"]
    assert Encoder(retrained).frame(log)[:, 0].tolist() == ages


def test_a_date_that_decides_nothing_stays_in_the_logs_range():
    encoder = Encoder([describe(visitors(1_000, END)["last_visit"])])
    assert encoder.record({"last_visit": str(LATER)}) == [299]


def test_a_log_of_several_weeks_gives_ages_that_are_right_on_average():
    days = [END - timedelta(7 * week) for week in range(8)]
    weeks = [visitors(1_000, day, seed) for seed, day in enumerate(days)]
    frame = pl.concat(weeks).with_columns(week=np.arange(8).repeat(1_000)).drop("a", "born")
    log = log_of(frame, environment="week")
    assert log.x.mean() == pytest.approx(150, abs=3)
    encoder = Encoder(log.features, ["last_visit"])
    for day in (END, LATER, TODAY):
        users = visitors(2_000, day)
        assert encoder.frame(users).mean() == pytest.approx(away(users, day).mean(), abs=7)


@pytest.mark.parametrize("environment", [None, "as_of"])
def test_a_logs_as_of_gives_each_row_its_age_and_is_no_feature(environment):
    frame = pl.concat(visitors(500, day).with_columns(as_of=day) for day in (END, LATER))
    log = log_of(frame, environment=environment)
    assert [feature.name for feature in log.features] == ["last_visit", "born", "a"]
    assert log.x[:, 0].tolist() == 2 * away(visitors(500, END), END).tolist()
    assert max(log.features[0].ageing.ages) < 300


def test_rows_that_the_model_learnt_from_are_noticed_at_another_moment(dated):
    with pytest.raises(IdumError, match="learnt from"):
        evaluate(visitors(4_000, END, seed=0).with_columns(as_of=END + timedelta(1)), dated)


def test_a_stored_model_still_counts_days_since_1970():
    stored = Feature.model_validate({"name": "last_visit", "kind": "number", "date": True})
    assert Encoder([stored]).record({"last_visit": "1970-01-31", "as_of": "2020-01-01"}) == [30]


def test_a_placeholder_date_does_not_pass_for_the_latest():
    users = visitors(1_000, END)["last_visit"]
    users.scatter(list(range(30)), date(9999, 12, 31))
    encoder = Encoder([describe(users)])
    assert encoder.record({"last_visit": str(END)}) == [0]
    assert encoder.frame(users.to_frame())[30:].min() == 0
