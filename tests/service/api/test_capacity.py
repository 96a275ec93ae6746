"""Too much at once, too much in one request, and the end of the service."""

import json
import socket
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, contextmanager

import psutil
import pytest

from tests.support.logs import as_requested, shop_users
from tests.support.servers import eventually, service

USER = as_requested(shop_users(1))[0]
JSON = {"content-type": "application/json"}


@contextmanager
def writes_held_up(folder):
    with closing(sqlite3.connect(folder / "idum.db", isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def put(client, id):
    return client.put(f"/users/{id}", json={"features": USER["features"]})


def score(client, users=(USER,)):
    return client.post("/uplift", json={"users": users})


def test_past_its_limit_of_requests_it_says_503_and_then_recovers(store, tmp_path):
    with service(store, tmp_path, max_requests=3) as client, ThreadPoolExecutor(5) as pool:
        with writes_held_up(tmp_path):
            calls = {pool.submit(put, client, id): id for id in range(5)}
            finished = as_completed(calls)
            shed = [next(finished), next(finished)]
            for answer in (score(client), *(call.result() for call in shed)):
                assert (answer.status_code, answer.headers["retry-after"]) == (503, "1")
            assert client.get("/healthz").is_success
            assert 'status="503"' in client.get("/metrics").text
        assert [call.result().status_code for call in finished] == [200] * 3
        assert {client.get(f"/users/{calls[call]}").status_code for call in shed} == {404}
        assert score(client).is_success


def test_large_bodies_share_a_limit_that_small_ones_do_not_feel(store, tmp_path):
    def beside_two_stalled_uploads():
        with ExitStack() as stack:
            for _ in range(2):
                address = ("127.0.0.1", client.base_url.port)
                stack.enter_context(socket.create_connection(address)).sendall(
                    b"POST /uplift HTTP/1.1\r\nHost: localhost\r\nContent-Length: 500000\r\n"
                    b"Content-Type: application/json\r\n\r\n" + b" " * 499_999
                )
            time.sleep(0.2)  # If they are still arriving, one of them is turned away instead.
            return score(client, [USER] * 600).status_code, score(client).status_code

    with service(store, tmp_path, max_body_bytes=500_000) as client:
        eventually(lambda: beside_two_stalled_uploads() == (503, 200))
        eventually(lambda: score(client, [USER] * 600).is_success)


def test_sigterm_finishes_the_requests_in_flight(store, tmp_path):
    with service(store, tmp_path, max_requests=1) as client, ThreadPoolExecutor(1) as pool:
        with writes_held_up(tmp_path):
            call = pool.submit(lambda: eventually(lambda: put(client, "u").is_success))
            eventually(lambda: score(client).status_code == 503)  # So the write is in flight.
            client.process.terminate()
            process = psutil.Process(client.process.pid)
            eventually(lambda: all(c.status != "LISTEN" for c in process.net_connections()))
        assert call.result()
        client.process.wait(30)
    with closing(sqlite3.connect(tmp_path / "idum.db")) as connection:
        assert connection.execute("SELECT id FROM user_features").fetchall() == [("u",)]


@pytest.mark.parametrize(
    ("route", "start", "middle", "end", "named"),
    [
        ("POST /uplift", '{"users": [', "{},", "{}]}", "IDUM_MAX_USERS"),
        ("POST /uplift", '{"users": [{"features": {"a": [', "1,", "1]}}]}", "bytes"),
        ("POST /uplift", '{"users": [{"features": {"a":', "[", "", "Stack overflow"),
        ("POST /assign", '{"users": [], "offers": [', "1,", "1]}", "bytes"),
        ("PUT /users/a", '{"features": {"a": [', "1,", "1]}}", "bytes"),
        ("POST /campaigns/a/exclusions", '{"ids": [', "1,", "1]}", "million"),
    ],
)
def test_a_flood_of_values_is_refused_unread(client, route, start, middle, end, named):
    answer = client.request(*route.split(), content=start + middle * 8_000_000 + end, headers=JSON)
    assert (answer.status_code, named in answer.text) == (422, True), answer.text


@pytest.mark.parametrize("route", ["POST /assign", "PUT /users/a", "PUT /campaigns/a"])
@pytest.mark.parametrize("field", ["offers", "features"])
@pytest.mark.parametrize("depth", [150, 900, 50_000])
def test_deep_nesting_is_refused(client, route, field, depth):
    body = f'{{"users": [], "{field}": {{"a": {"[" * depth}{"]" * depth}}}}}'
    assert client.request(*route.split(), content=body, headers=JSON).status_code == 422


def test_endless_categories_and_names_leave_nothing_behind(store, tmp_path):
    def send(round):
        novel = (f"{round}-{n}-{'x' * 2_000}" for n in range(1_000))
        users = [{"features": USER["features"] | {"region": v, v: 1, "age": "31"}} for v in novel]
        client.post(
            "/uplift", content=json.dumps({"users": users}), headers=JSON
        ).raise_for_status()
        return psutil.Process(client.process.pid).memory_info().rss

    with service(store, tmp_path) as client:
        sizes = [send(round) for round in range(40)]  # The last 30 bring 120 MB of new text.
        assert "xxx" not in client.get("/metrics").text
    assert sizes[-1] - sizes[10] < 30 * 2**20
