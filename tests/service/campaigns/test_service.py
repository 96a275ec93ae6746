"""Campaigns over HTTP, with many callers and with things dying."""

import io
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import polars as pl

from tests.support.logs import as_requested, shop_users
from tests.support.servers import eventually, service, workers_of

C5 = {"offers": {"c5": {"cost": 5}}, "holdout": 0, "explore": 0}


def test_five_parallel_calls_never_get_a_fourth_coupon(store, tmp_path, database_url):
    users = as_requested(shop_users(5).with_columns(recency=80))
    with (
        service(store, tmp_path, workers=2, database_url=database_url) as client,
        ThreadPoolExecutor(6) as pool,
    ):
        client.put("/campaigns/spring", json=C5 | {"budget": 15, "audience": 1}).raise_for_status()
        answers = list(
            pool.map(
                lambda user: client.post(
                    "/assign", json={"campaign": "spring", "users": [user]}
                ).json(),
                [*users, users[0]],
            )
        )
        assert answers[0]["assignments"] == answers[5]["assignments"]
        assert sum(answer["spend"] for answer in answers) == 15
        status = client.get("/campaigns/spring").json()
        assert (status["budget"], status["spent"], status["issued"]) == (15, 15, {"c5": 3})


def test_each_route_answers_and_refuses_as_it_should(store, tmp_path):
    with service(store, tmp_path) as client:
        terms, users = (
            C5 | {"budget": 500, "audience": 200, "outcome_window": "PT0S"},
            as_requested(shop_users(200)),
        )
        path = "/campaigns/spring"
        calls = [
            (404, "POST", "/assign", {"campaign": "spring", "users": []}),
            (422, "PUT", path, {"budget": 5}),
            (422, "PUT", "/campaigns/<b>", terms),
            (422, "PUT", path, terms | {"ends": "2030-01-01T00:00"}),
            (200, "PUT", path, terms),
            (409, "PUT", path, terms | {"holdout": 0.5}),
            (422, "POST", "/assign", {"campaign": "spring", "users": [], "budget": 5}),
            (
                422,
                "POST",
                "/assign",
                {"campaign": "spring", "users": [{"features": users[0]["features"]}]},
            ),
            (200, "POST", f"{path}/pause", None),
            (200, "POST", f"{path}/resume", None),
            (200, "POST", f"{path}/exclusions", {"ids": ["u0", 7]}),
            (200, "DELETE", f"{path}/exclusions/7", None),
            (200, "POST", "/assign", {"campaign": "spring", "users": users}),
            (422, "POST", f"{path}/outcomes", {"outcomes": [{"id": "u1", "outcome": "many"}]}),
            (
                200,
                "POST",
                f"{path}/outcomes",
                {"outcomes": [{"id": u["id"], "outcome": 1} for u in users]},
            ),
            (422, "GET", f"{path}/readout?format=pdf", None),
            (404, "GET", "/campaigns/a%00b", None),
        ]
        assert [
            client.request(method, url, json=body).status_code for _, method, url, body in calls
        ] == [call[0] for call in calls]
        assert (
            client.post(f"{path}/pause", headers={"origin": "http://shop.example"}).status_code
            == 415
        )
        assert "No verdict" in client.get(f"{path}/readout", headers={"accept": "text/html"}).text
        assert (
            len(pl.read_csv(io.StringIO(client.get(f"{path}/decisions").text)))
            == client.get("/campaigns").json()[0]["decided"]
            == 199
        )


def test_with_the_database_down_nobody_gets_a_coupon(store, tmp_path, postgres):
    request = {"campaign": "spring", "users": as_requested(shop_users(5))}
    with service(store, tmp_path, database_url=postgres.new_database()) as client:
        client.put("/campaigns/spring", json=C5 | {"budget": 15, "audience": 5})
        postgres.stop()
        try:
            answer = client.post("/assign", json=request)
        finally:
            postgres.start()
        assert (answer.status_code, "assignments" in answer.json()) == (503, False)
        assert client.post("/assign", json=request).json()["decided"] == 5


def test_no_answer_is_lost_and_no_money_when_things_are_killed(
    store, tmp_path, database_url, redis_server, request
):
    users, received, done = as_requested(shop_users(3_000)), {}, threading.Event()
    chance, victims = random.Random(0), ["worker", "redis", "worker"]
    if database_url.startswith("postgresql"):
        victims.insert(1, "postgres")

    def call(seed):
        order = random.Random(seed)
        while not done.is_set():
            some = order.sample(users, order.choice([1, 1, 1, 4]))
            with suppress(httpx.TransportError):
                answer = client.post("/assign", json={"campaign": "spring", "users": some})
                assert answer.status_code in (200, 503)
                for row in answer.json().get("assignments", ()):
                    assert received.setdefault(row["id"], row) == row
            time.sleep(0.02)

    def kill(victim):
        if victim == "worker":
            chance.choice(workers_of(client)).kill()
        elif victim == "redis":
            redis_server.stop()
            redis_server.start()
        else:
            request.getfixturevalue("postgres").crash_and_restart()

    with (
        service(
            store, tmp_path, workers=2, database_url=database_url, redis_url=redis_server.url
        ) as client,
        ThreadPoolExecutor(64) as pool,
    ):
        terms = {
            "offers": {"c5": {"cost": 5}, "c10": {"cost": 10}},
            "budget": 2_000,
            "audience": 1_000,
        }
        client.put("/campaigns/spring", json=terms).raise_for_status()
        callers = [pool.submit(call, seed) for seed in range(64)]
        try:
            for victim in [*victims, None]:
                goal = len(received) + chance.randrange(200, 400)
                eventually(
                    lambda goal=goal: len(received) > goal or any(c.done() for c in callers), 120
                )
                if victim:
                    kill(victim)
            eventually(lambda: len(received) > 1_200 or any(c.done() for c in callers), 120)
        finally:
            done.set()
        for caller in callers:
            caller.result()
        again = client.post(
            "/assign", json={"campaign": "spring", "users": [{"id": id} for id in received]}
        ).json()
        assert (again["assignments"], again["decided"]) == (list(received.values()), 0)
        ledger = pl.read_csv(io.StringIO(client.get("/campaigns/spring/decisions?all=true").text))
        assert ledger["user_id"].is_unique().all()
        assert (
            1_990
            < ledger["idum_cost"].sum()
            == client.get("/campaigns/spring").json()["spent"]
            <= 2_000
        )
