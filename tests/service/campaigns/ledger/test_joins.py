"""An id means one thing, and a join that misses by mistake stops before money moves."""

import uuid

import polars as pl
import pytest

from idum import IdumError
from idum.tables.ids import canonical, canonical_ids, check_distinct, user_id, user_ids
from idum_service.campaigns.assignment import files
from idum_service.campaigns.ledger import exclusions
from idum_service.database.joins import Unmatched
from idum_service.users import load_features
from tests.support.logs import as_requested, shop_users

USERS = shop_users(400).with_columns(user_id=pl.int_range(1001, 1401).cast(pl.String), recency=80)
IDS = USERS["user_id"].to_list()
UUID = str(uuid.UUID(int=0xABCDEF << 90))
SAME = {
    "1001.0": "1001",
    "1001.000000000": "1001",
    " 1001\t": "1001",
    "-5.0": "-5",
    UUID.upper(): UUID,
    "Ann.Lee@Shop.example": "ann.lee@shop.example",
    "9007199254740993.000000000": "9007199254740993",
}
DISTINCT = ["007", "7", "Ann", "ann", "1e5", "100000", "12.10", "12.1", "v1.0", "v1", "A-b", "a-b"]


def test_spellings_of_one_id_are_one_user_and_no_others_are():
    written = [*SAME, *DISTINCT]
    assert user_ids(pl.Series(written)).to_list() == written
    expected = [*SAME.values(), *DISTINCT]
    assert canonical_ids(pl.Series(written)).to_list() == list(map(canonical, written)) == expected
    assert user_id(1001.0) == user_id(1001) == user_ids(pl.Series([1001.0]))[0] == "1001"
    with pytest.raises(IdumError, match=r'"7" appears twice, once as "7\.0"'):
        check_distinct(["7", "8", "7.0"])


@pytest.mark.parametrize(
    "id", ["1.23457E+15", "1,23457E+15", "1e+16", " 1.2345678E7", "9007199254740994.0", 2.0**53]
)
def test_an_id_that_may_have_lost_digits_is_refused(id):
    with pytest.raises(IdumError, match="lost digits"):
        user_id(id)
    with pytest.raises(IdumError, match=r"row 2: .* lost digits"):
        user_ids(pl.Series([type(id)(7), id]))


def test_a_narrow_float_loses_digits_sooner():
    with pytest.raises(IdumError, match="lost digits"):
        user_ids(pl.Series([20_000_001.0], dtype=pl.Float32))


@pytest.mark.parametrize("spelling", ["{}.0", " {} ", "{}.000000000"])
def test_a_respelt_id_is_matched_in_every_join(desk, database_url, spelling):
    respelt = [spelling.format(id) for id in IDS]
    desk.put(audience=400)
    desk.exclude(respelt[:100])
    offers = desk.mailed(USERS[:300])
    assert offers["reason"].eq("excluded").to_list() == [True] * 100 + [False] * 200
    again = desk.mailed(USERS[:300].with_columns(user_id=pl.Series(respelt[:300])))
    assert (again["user_id"].to_list(), again["new"].any()) == (respelt[:300], False)
    assert desk.report(respelt[100:300], 0)["recorded"] == 200
    assert not exclusions.readmit(desk.ledger, "spring", IDS[:100]).unmatched
    stored = USERS.with_columns(user_id=pl.Series(respelt))
    load_features(stored, id="user_id", database_url=database_url)
    assert desk.ask([{"id": 1400.0}, {"id": respelt[-2]}])["new"] == ["1400", respelt[-2]]
    assert desk.features.delete(respelt[-1])
    assert not desk.features.get(["1400"])


@pytest.mark.parametrize("spelling", ["00{}", "'{}", "{}@shop.example", "C-{}"])
def test_a_list_that_misses_by_mistake_stops_the_mailing(light_desk, spelling, monkeypatch):
    monkeypatch.setattr(files, "CHUNK_USERS", 50)
    desk, wrong = light_desk, [spelling.format(id) for id in IDS[-100:]]
    desk.put()
    desk.exclude(IDS[:20])
    assert len(desk.exclude(wrong).unmatched) == 100
    for mail in (desk.mailed, desk.ask):
        with pytest.raises(Unmatched, match="exclusion list"):
            mail(USERS)
    assert desk.status()["decided"] == 0
    exclusions.readmit(desk.ledger, "spring", wrong)
    assert desk.mailed(USERS)["new"].sum() == 380


def test_a_near_miss_of_a_list_stops_a_single_call_too(light_desk):
    light_desk.put()
    light_desk.exclude([f"00{id}" for id in IDS[:100]])
    with pytest.raises(Unmatched, match="leading zeros"):
        light_desk.ask(USERS[:1])
    assert light_desk.ask(USERS[100:101])["decided"] == 1
    assert light_desk.ask(USERS[:1], allow_unmatched=True)["decided"] == 1


def test_a_list_of_another_form_stops_the_first_calls_until_it_is_confirmed(light_desk):
    addresses = [f"{id}@shop.example" for id in IDS[:100]]
    light_desk.put()
    for _ in range(2):
        light_desk.exclude(addresses)
        with pytest.raises(Unmatched, match="e-mail addresses, and theirs are numbers"):
            light_desk.ask(USERS[:1])
    light_desk.exclude(addresses, allow_unmatched=True)
    assert light_desk.ask(USERS[:1])["decided"] == 1


def test_a_list_of_other_users_stops_nothing(light_desk):
    users = USERS.with_columns(USERS["user_id"].scatter([0, 1], ["007", "7"]))
    light_desk.put()
    light_desk.exclude(["007", *map(str, range(5_000, 5_100))])
    assert light_desk.mailed(users)["reason"].eq("excluded").arg_true().to_list() == [0]


@pytest.mark.parametrize("spelling", ["00{}", "{}@shop.example"])
def test_ids_that_miss_known_users_by_mistake_are_refused_whole(desk, database_url, spelling):
    wrong = [spelling.format(id) for id in IDS]
    load_features(USERS, id="user_id", database_url=database_url)
    desk.put()
    desk.mailed(USERS[:300])
    before = desk.status()
    for join in (
        lambda: desk.exclude(wrong),
        lambda: exclusions.readmit(desk.ledger, "spring", wrong),
        lambda: desk.report(wrong, 1),
        lambda: desk.ask([{"id": id} for id in wrong]),
    ):
        with pytest.raises(Unmatched):
            join()
    assert (desk.status(), desk.readout()["refusal"]) == (before, "no_outcomes")
    assert desk.report(wrong, 1, allow_unmatched=True)["unknown"] == 400


def test_ids_that_lost_their_zeros_in_part_are_noticed(light_desk, tmp_path, monkeypatch):
    monkeypatch.setattr("idum_service.campaigns.ledger.recording.CHUNK_USERS", 50)
    numbers = pl.int_range(1_359, 959, -1, eager=True).cast(pl.String)
    padded, stripped = (USERS.with_columns(user_id=ids) for ids in (numbers.str.zfill(4), numbers))
    database = {"id": "user_id", "database_url": f"sqlite:///{tmp_path}/idum.db"}
    load_features(padded, **database)
    light_desk.put()
    light_desk.mailed(padded)
    for join in (
        lambda: light_desk.report(numbers, 1, chunk_users=50),
        lambda: light_desk.mailed(stripped),
        lambda: load_features(stripped, **database),
    ):
        with pytest.raises(Unmatched, match="nearly spell"):
            join()
    assert light_desk.readout()["refusal"] == "no_outcomes"


def test_sales_to_other_customers_are_counted_and_passed_over(light_desk):
    light_desk.put()
    light_desk.mailed(USERS[:50])
    light_desk.report(IDS[:3], 1)
    counts = light_desk.report(IDS, 0)
    assert counts == {"recorded": 50, "unknown": 350, "unfunded": 0, "withdrawn": 3}


def test_an_exclusion_wins_over_a_decision_and_repeats_are_marked(desk):
    desk.put()
    first = desk.mailed(USERS[:200])
    lucky = first.drop_nulls("offer")["user_id"][0]
    assert (first["new"].all(), desk.exclude([lucky]).offered) == (True, 1)
    again = desk.mailed(USERS[:300])
    assert again.filter(user_id=lucky).row(0) == (lucky, None, 0, None, "excluded", False)
    assert again["new"].to_list() == [False] * 200 + [True] * 100
    answer = desk.ask(as_requested(USERS[:310]))
    assert answer["new"] == IDS[300:310]
    assert answer["assignments"][IDS.index(lucky)]["offer"] is None
