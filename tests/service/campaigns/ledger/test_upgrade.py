"""Databases of releases 0.1.0 and 0.2.0 migrate whole, on both engines, and campaigns go on."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import polars as pl
import psycopg
import pytest
from polars.testing import assert_frame_equal

from idum.settings import settings
from idum_service.features.store import FeatureStore

FIXTURES = Path(__file__).parents[3] / "fixtures"
RELEASES = {"0.1.0": ("format-1", "running"), "0.2.0": ("release-0.2.0", "database")}
ANSWER = ["offer", "cost", "reason"]
ERASED = "1023"


def read(name):
    return pl.read_csv(name, schema_overrides={"user_id": pl.String})


@pytest.fixture(autouse=True)
def campaign(idum, database_url, tmp_path, monkeypatch, request):
    folder, database = RELEASES[getattr(request, "param", "0.2.0")]
    shutil.copytree(FIXTURES / folder, tmp_path, dirs_exist_ok=True)
    if database_url.startswith("sqlite"):
        Path(f"{database}.sqlite").rename("idum.db")
    else:
        with psycopg.connect(database_url) as connection:
            connection.execute(Path(f"{database}.sql").read_text())
    monkeypatch.setenv("IDUM_DATABASE_URL", database_url)
    plain = pl.col("user_id").str.strip_chars().str.replace(r"\.0+$", "")
    read("users.csv").with_columns(plain).write_csv("plain.csv")

    def run(*arguments):
        done = idum("campaign", *arguments, "--json")
        assert done.code == 0, done.err
        return json.loads(done.out)

    return run


def test_it_shows_what_the_release_showed_and_the_spend_that_it_hid(campaign, idum):
    hidden = {"deferred": {"spent": 60, "paid": 30, "reserved": 30, "overspent": 0}}
    for old, new in zip(json.loads(Path("list.json").read_text()), campaign("list"), strict=True):
        assert (old | hidden.get(old["name"], {"paid": old["spent"]})).items() <= new.items()
    old, new = json.loads(Path("readout.json").read_text()), campaign("readout", "spring")
    # The estimate has less noise in it now. The old one was good to 19 either way.
    assert new["incremental"] == pytest.approx(old.pop("incremental"), abs=19)
    assert old.items() <= new.items()
    assert idum("campaign", "export", "spring", "--out=now.csv").code == 0
    assert_frame_equal(read("now.csv"), read("export.csv"))


@pytest.mark.parametrize("users", ["users.csv", "plain.csv"])
def test_nobody_gets_a_second_coupon_under_another_spelling(campaign, users):
    campaign("update", "spring", "--budget=1000")
    done = campaign("assign", "spring", users, "--id=user_id", "--out=now.csv")
    assert_frame_equal(read("now.csv")[:120].select(ANSWER), read("offers.csv").select(ANSWER))
    assert (done["new"], done["reasons"]["excluded"]) == (38, 4)

    read(users)[:1].with_columns(user_id=pl.lit("2001")).write_csv("never_seen.csv")
    done = campaign("assign", "spring", "never_seen.csv", "--id=user_id", "--out=now.csv")
    assert done["reasons"] == {"excluded": 1}
    assert campaign("exclude", "spring", "never_seen.csv", "--id=user_id", "--remove") == {
        "excluded": 4,
        "unmatched": 0,
        "already_offered": 0,
    }


def test_a_user_who_was_decided_twice_is_one_user_with_both_costs(campaign, idum):
    read("plain.csv")[:20].with_columns(bought=1).write_csv("some.csv")
    old = read("offers-twice.csv")
    done = campaign("assign", "twice", "some.csv", "--id=user_id", "--out=now.csv")
    assert (done["new"], done["campaign"]["spent"]) == (0, old["cost"].sum())
    either = old[:20]["offer"].fill_null(old[20:]["offer"])
    assert read("now.csv")["offer"].equals(either)
    sent = campaign("outcomes", "twice", "some.csv", "--id=user_id", "--outcome=bought")
    assert idum("features", "delete", "1001").code == 0
    idum("campaign", "export", "twice", "--out=now.csv")
    assert (sent["recorded"], read("now.csv")["bought"].to_list()) == (20, [1] * 38)


def test_each_users_latest_features_are_kept(database_url):
    with closing(FeatureStore(settings(database_url=database_url))) as store:
        ids = read("plain.csv")["user_id"][:120].to_list()
        stored = store.get(ids)
    assert set(ids) - set(stored) == {ERASED}
    assert json.loads(bytes(stored["1002"].features))["orders"] == "9"


def test_reservations_go_on_and_the_turned_away_get_a_second_chance(campaign):
    open_ones = read("offers-deferred.csv").drop_nulls("offer")[10:]
    open_ones.with_columns(bought=1).write_csv("sales.csv")
    sent = campaign("outcomes", "deferred", "sales.csv", "--id=user_id", "--outcome=bought")
    assert (sent["reserved"], sent["paid"], sent["overspent"]) == (0, 60, 10)
    waiting = campaign("update", "deferred", "--budget=100")["turned_away"]
    read("plain.csv")[:100].write_csv("some.csv")
    done = campaign("assign", "deferred", "some.csv", "--id=user_id", "--out=a.csv", "--reconsider")
    after = done["campaign"]
    assert (waiting, done["new"], after["reserved"], after["turned_away"]) == (56, 8, 40, 48)


def test_outcomes_of_the_wrong_kind_are_refused_old_ones_too(campaign, idum):
    assert campaign("readout", "revenue")["refusal"] == "wrong_outcome_kind"
    assert "yes or no" in idum("campaign", "export", "revenue", "--out=log.csv").err
    send = ["campaign", "outcomes", "spring", "users.csv", "--id=user_id", "--outcome=basket"]
    assert "--store" in idum(*send, "--store=nowhere").err
    assert "yes or no" in idum(*send).err


@pytest.mark.parametrize("campaign", ["0.1.0"], indirect=True)
def test_a_running_campaign_of_the_first_release_goes_on_where_it_stood(campaign):
    old = json.loads(Path("running-status.json").read_text())
    assert (old | {"paid": 20, "reserved": 80}).items() <= campaign("status", "deferred").items()
    done = campaign("assign", "deferred", "users.csv", "--id=user_id", "--out=now.csv")
    now = read("now.csv")
    assert_frame_equal(now[:40].select(ANSWER), read("running-offers.csv").select(ANSWER))
    assert (done["new"], done["reasons"]["excluded"]) == (18, 2)
    assert 100 < done["campaign"]["spent"] == now["cost"].sum() <= 150


@pytest.mark.parametrize(
    ("campaign", "offers"),
    [("0.1.0", "running-offers.csv"), ("0.2.0", "offers-deferred.csv")],
    indirect=["campaign"],
)
def test_an_old_campaign_takes_orders_and_heeds_the_list_of_all(campaign, idum, offers):
    before = campaign("status", "deferred")
    waiting = read(offers).drop_nulls("offer")[-2:]
    waiting.with_columns(total=30, at=pl.lit("2028-01-01")).write_csv("orders.csv")
    send = ["outcomes", "deferred", "orders.csv", "--id=user_id", "--outcome=total", "--time=at"]
    assert campaign(*send)["orders"]["used"] == 2
    again = campaign(*send)
    assert (again["orders"]["repeated"], again["paid"]) == (2, before["paid"] + 10)
    assert again["reserved"] == before["reserved"] - 10

    assert "2 had an offer already" in idum("exclude", "orders.csv", "--id=user_id").out
    read("users.csv").join(waiting, "user_id", how="semi").write_csv("two.csv")
    done = campaign("assign", "deferred", "two.csv", "--id=user_id", "--out=now.csv")
    assert done["reasons"] == {"excluded": 2}
