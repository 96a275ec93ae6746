import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

from idum.bundle.store import Store
from tests.support.logs import as_requested, shop_users
from tests.support.servers import eventually, service

OFFERS = {"c5": {"cost": 5}, "c10": {"cost": 10}}
USER = as_requested(shop_users(1))[0]


def figures(answer):
    return [
        [r["baseline"], r["uplift"]["c5"], r["uplift"]["c10"], r["ood"]]
        for r in answer.json()["results"]
    ]


def test_scores_are_the_same_inline_by_id_through_redis_and_from_the_command(
    store, tmp_path, redis_server, idum, monkeypatch
):
    users = shop_users(1_500)
    users.write_csv(tmp_path / "users.csv")
    monkeypatch.setenv("IDUM_REDIS_URL", redis_server.url)
    assert idum("features", "load", "users.csv", "--id", "user_id").code == 0
    assert idum("score", "users.csv", "--out", "scores.csv", "--store", store).code == 0
    expected = (
        pl.read_csv(tmp_path / "scores.csv")
        .select("baseline", "uplift_c5", "uplift_c10", "ood")
        .to_numpy()
    )
    by_id = [{"id": id} for id in users["user_id"]]
    with service(store, tmp_path) as client:
        for sent in (as_requested(users), by_id, by_id):
            np.testing.assert_allclose(
                figures(client.post("/uplift", json={"users": sent})), expected, atol=1e-6
            )
        assert 'idum_cache_lookups_total{result="hit"} 1500.0' in client.get("/metrics").text


def test_an_unknown_user_gets_no_score_and_no_coupon(client, model):
    users = [{"id": 404}, USER, {"features": USER["features"]}]
    answer = client.post("/uplift", json={"users": users}).json()
    assert answer["model"] == model.version
    assert answer["results"][0] == {"id": "404", "error": "unknown_user"}
    assert answer["results"][1] == {"id": USER["id"], **answer["results"][2]}
    first = client.post("/assign", json={"users": users, "top_k": 3}).json()["assignments"][0]
    assert first == {"id": "404", "offer": None, "cost": 0, "reason": "unknown_user"}


def test_a_budget_is_spent_over_100_000_users_as_python_spends_it(client, model):
    users = shop_users(100_000)
    answer = client.post(
        "/assign", json={"users": as_requested(users), "offers": OFFERS, "budget": 100_003}
    ).json()
    rows = answer["assignments"]
    assert [row["id"] for row in rows] == users["user_id"].to_list()
    assert answer["spend"] == sum(row["cost"] for row in rows) == 100_000
    assert 0 <= answer["upper_bound"] - answer["expected_uplift"] < 0.3
    ours = model.assign(users, offers=OFFERS, budget=100_003, id="user_id")
    assert [row["offer"] for row in rows] == ours.assignments["offer"].to_list()


def test_requests_that_share_a_batch_get_their_own_answers(client, model):
    users = shop_users(120)
    sent = [[user] if i % 5 else [{"features": {}}] for i, user in enumerate(as_requested(users))]
    with ThreadPoolExecutor(32) as pool:
        answers = list(pool.map(lambda some: client.post("/uplift", json={"users": some}), sent))
    for i, (answer, baseline) in enumerate(
        zip(answers, model.score(users)["baseline"], strict=True)
    ):
        assert (
            figures(answer)[0][0] == pytest.approx(baseline, abs=1e-6)
            if i % 5
            else answer.status_code == 422
        )


def test_no_users_is_an_empty_answer(client):
    assert client.post("/uplift", json={"users": []}).json()["results"] == []
    assert (
        client.post("/assign", json={"users": [], "offers": OFFERS, "budget": 5}).json()["spend"]
        == 0
    )


def with_feature(name, text):
    features = {key: value for key, value in USER["features"].items() if key != name}
    return json.dumps({"users": [{"features": features | {name: "?"}}]}).replace('"?"', text)


@pytest.mark.parametrize(
    ("route", "body", "named"),
    [
        ("/assign", '{"users": [], "offers": {"c5": {"cost": 5}}, "budget": NaN}', "budget"),
        ("/assign", '{"users": [], "offers": {"c5": {"cost": 5}}, "budget": -1}', "budget"),
        ("/assign", '{"users": [], "offers": {"c7": {"cost": 5}}, "budget": 1}', "c7"),
        ("/assign", '{"users": [], "top_k": true}', "top_k"),
        ("/assign", '{"users": [], "top_k": 1, "buget": 5}', "buget"),
        ("/assign", '{"users": [{"id": "7"}, {"id": 7}], "top_k": 1}', "twice"),
        ("/uplift", with_feature("recency", "1e999"), "recency"),
        ("/uplift", with_feature("recency", "NaN"), "recency"),
        ("/uplift", with_feature("recency", '"soon"'), "recency"),
        ("/uplift", with_feature("channel", "[1]"), "channel"),
        ("/uplift", with_feature("recency", "1").replace("recency", "recensy"), "recensy"),
        ("/uplift", '{"users": [{"features": {}}]}', "recency"),
        ("/uplift", '{"users": [{}]}', "users[0]"),
        ("/uplift", '{"users": [{"id": 1.5}]}', "users[0].id"),
        ("/uplift", '{"users": [{"id": "a\\u0000"}]}', "users[0].id"),
        ("/uplift", '{"users": [{"id": "\\ud800"}]}', "JSON"),
        ("/uplift", "[" * 5_000, "JSON"),
        ("/uplift", b"\xff\xfe", "JSON"),
        ("/uplift", "", "JSON"),
    ],
    ids=lambda value: repr(value[-24:]),
)
def test_bad_input_is_a_422_that_names_the_field(client, route, body, named):
    answer = client.post(route, content=body, headers={"content-type": "application/json"})
    assert answer.status_code == 422
    assert answer.json()["error"] == "invalid_request"
    assert named in answer.json()["detail"]


def test_an_unseen_category_is_scored_flagged_and_counted(client):
    sent = {"features": USER["features"] | {"region": "moon"}}
    assert client.post("/uplift", json={"users": [sent]}).json()["results"][0]["ood"] is True
    exposed = client.get("/metrics").text
    assert 'idum_unseen_categories_total{feature="region"} 1.0' in exposed
    assert "moon" not in exposed


def test_the_examples_in_the_docs_work(client):
    assert client.get("/docs").is_success
    tried = {}
    for path, operations in client.get("/openapi.json").json()["paths"].items():
        for method, operation in operations.items():
            if "requestBody" in operation:
                example = operation["requestBody"]["content"]["application/json"]["example"]
                tried[path] = client.request(
                    method, path.format(id="example", name="example"), json=example
                ).status_code
    assert list(tried.values()) == [200] * 9


def test_every_worker_changes_model_with_no_restart_and_no_reload_of_features(
    store, other_model, tmp_path
):
    ours = Store(shutil.copytree(store, tmp_path / "models"))
    shutil.copytree(other_model.path, ours.root / other_model.version)
    with service(ours.root, tmp_path, workers=2) as client, ThreadPoolExecutor(4) as pool:
        client.put("/users/a", json={"features": USER["features"]})

        def answers():
            return list(
                pool.map(
                    lambda _: client.post(
                        "/uplift", json={"users": [{"id": "a"}]}
                    ).raise_for_status(),
                    range(20),
                )
            )

        first = answers()
        assert 'idum_requests_total{method="POST",route="/uplift",status="200"} 20.0' in eventually(
            lambda: client.get("/metrics").text
        )
        ours.promote(other_model.version)
        eventually(lambda: {a.json()["model"] for a in answers()} == {other_model.version})
        baseline = other_model.score(shop_users(1))["baseline"][0]
        assert figures(answers()[0])[0][0] == pytest.approx(baseline) != figures(first[0])[0][0]
