import time
from contextlib import closing
from urllib.parse import quote

import polars as pl
import pytest
import sqlalchemy as sa

from idum import IdumError
from idum.features.encoder import read_record
from idum.settings import settings
from idum_service.database.connection import Database
from idum_service.features.store import FeatureStore
from idum_service.users import load_features
from tests.support.logs import as_requested, shop_users
from tests.support.servers import eventually, service

FEATURES = as_requested(shop_users(1))[0]["features"]


@pytest.fixture
def open_store(tmp_path):
    opened = []

    def open_one(**options):
        opened.append(
            FeatureStore(settings(**{"database_url": f"sqlite:///{tmp_path}/idum.db"} | options))
        )
        return opened[-1]

    yield open_one
    for store in opened:
        store.close()


def value(store, id="u"):
    return (user := store.get([id]).get(id)) and read_record(user.features)["n"]


def test_a_write_is_seen_by_the_next_read_on_another_worker(open_store, database_url, redis_server):
    writer, reader = (
        open_store(database_url=database_url, redis_url=redis_server.url) for _ in range(2)
    )
    assert value(reader) is None
    for n in range(1, 4):
        writer.put({"u": f'{{"n": {n}}}'})
        assert (value(reader), value(reader)) == (n, n)
    assert writer.delete("u")
    assert value(reader) is None


@pytest.mark.parametrize("newer", [2, None])
def test_a_slow_fill_does_not_overwrite_a_newer_write_or_a_deletion(
    open_store, redis_server, monkeypatch, newer
):
    writer, reader = (open_store(redis_url=redis_server.url) for _ in range(2))
    writer.put({"u": '{"n": 1}'})
    fetch = reader._fetch

    def overtaken(ids):
        old = fetch(ids)
        writer.put({"u": '{"n": 2}'}) if newer else writer.delete("u")
        return old

    monkeypatch.setattr(reader, "_fetch", overtaken)
    assert value(reader) == 1
    assert value(writer) == newer


def test_a_write_that_redis_missed_is_stale_for_one_lifetime_at_most(open_store, redis_server):
    reader = open_store(redis_url=redis_server.url, cache_seconds=1.5)
    reader.put({"u": '{"n": 1}'})
    unaware = open_store()
    assert value(reader) == 1
    unaware.put({"u": '{"n": 2}'})
    assert value(reader) == 1
    eventually(lambda: value(reader) == 2, 5)


def test_two_databases_can_share_one_redis(open_store, redis_server, tmp_path):
    stores = [
        open_store(database_url=f"sqlite:///{tmp_path}/{n}.db", redis_url=redis_server.url)
        for n in (1, 2)
    ]
    for n, store in enumerate(stores, 1):
        store.put({"u": f'{{"n": {n}}}'})
    assert [value(store) for store in stores] == [1, 2]


def test_requests_succeed_with_redis_hung_stopped_flushed_full_or_back(
    store, tmp_path, redis_server
):
    def works(client, recency):
        client.put(
            "/users/u", json={"features": FEATURES | {"recency": recency}}, timeout=10
        ).raise_for_status()
        assert client.get("/users/u", timeout=10).json()["features"]["recency"] == recency
        assert (
            "uplift"
            in client.post("/uplift", json={"users": [{"id": "u"}]}, timeout=10).json()["results"][
                0
            ]
        )

    redis_server.stop()
    with service(store, tmp_path, redis_url=redis_server.url) as client:
        works(client, 1)
        redis_server.start()
        eventually(lambda: client.get("/users/u") and 'result="hit"' in client.get("/metrics").text)
        redis_server.run("FLUSHALL")
        redis_server.run("SCRIPT", "FLUSH")
        assert client.get("/users/u").json()["features"]["recency"] == 1
        with redis_server.hung():
            works(client, 2)
        redis_server.run("CONFIG", "SET", "maxmemory", 1)
        works(client, 3)


def test_old_features_are_not_served_as_fresh(store, tmp_path, redis_server):
    with service(store, tmp_path, redis_url=redis_server.url, feature_max_age=2) as client:
        client.put("/users/u", json={"features": FEATURES})
        request = {"users": [{"id": "u"}]}
        assert "uplift" in client.post("/uplift", json=request).json()["results"][0]
        time.sleep(2)
        assert client.post("/uplift", json=request).json()["results"] == [
            {"id": "u", "error": "stale_features"}
        ]
        assert (
            client.post("/assign", json=request | {"top_k": 1}).json()["assignments"][0]["reason"]
            == "stale_features"
        )


def test_the_service_outlives_a_restart_of_the_database(store, tmp_path, postgres):
    with service(store, tmp_path, database_url=postgres.new_database()) as client:
        client.put("/users/u", json={"features": FEATURES})
        postgres.stop()
        try:
            assert {client.get(path).status_code for path in ("/users/u", "/readyz")} == {503}
            assert client.post("/uplift", json={"users": [{"features": FEATURES}]}).is_success
        finally:
            postgres.start()
        assert client.get("/users/u").json()["features"] == FEATURES


def test_a_frozen_database_is_a_503_and_holds_up_nobody_else(store, tmp_path, postgres):
    url = postgres.new_database() + "?connect_timeout=2"
    with service(store, tmp_path, database_url=url, database_seconds=1) as client:
        client.put("/users/u", json={"features": FEATURES})
        with postgres.hung():
            assert client.post("/uplift", json={"users": [{"id": "u"}]}).status_code == 503
            assert client.post("/uplift", json={"users": [{"features": FEATURES}]}).is_success
        assert client.get("/users/u").json()["features"] == FEATURES


@pytest.mark.parametrize("id", ["007", "a/b c?", "é'; --", "%41"])
def test_any_id_can_be_put_read_and_deleted(client, id):
    path = f"/users/{quote(id, safe='')}"
    assert client.put(path, json={"features": FEATURES}).json() == {"id": id}
    assert "uplift" in client.post("/uplift", json={"users": [{"id": id}]}).json()["results"][0]
    assert [client.delete(path).status_code, client.get(path).status_code] == [204, 404]


def test_one_users_bad_stored_features_do_not_fail_the_others(client):
    client.put("/users/bad", json={"features": FEATURES | {"recency": "soon"}})
    bad, good = client.post(
        "/uplift", json={"users": [{"id": "bad"}, {"features": FEATURES}]}
    ).json()["results"]
    assert (bad["error"], "recency" in bad["detail"], "uplift" in good) == (
        "invalid_features",
        True,
        True,
    )


def test_a_load_is_checked_whole_and_keeps_ids_apart(open_store, database_url):
    load_features(
        pl.DataFrame({"id": ["007", "7"], "n": [1, 2]}), id="id", database_url=database_url
    )
    for ids, cause in ((["7", "8", "8"], "twice"), (["7", "8", None], "row 3")):
        with pytest.raises(IdumError, match=cause):
            load_features(pl.DataFrame({"id": ids, "n": 9}), id="id", database_url=database_url)
    store = open_store(database_url=database_url)
    assert [value(store, id) for id in ("007", "7", "8")] == [1, 2, None]


def test_a_database_of_a_newer_release_is_refused(database_url):
    with closing(Database(database_url)) as database, database.writing() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(IdumError, match="newer idum"):
        Database(database_url)


def test_a_load_names_a_word_among_numbers_and_stores_it_as_given(idum, open_store):
    users = {"id": ["a", "b", "c"], "n": ["1", "#DIV/0!", "3"], "city": ["x", "y", "7"]}
    pl.DataFrame(users).write_csv("users.csv")
    said = idum("features", "load", "users.csv", "--id=id").out
    assert 'Column "n", row 2: "#DIV/0!" is not a number' in said
    assert "city" not in said
    assert value(open_store(), "b") == "#DIV/0!"
