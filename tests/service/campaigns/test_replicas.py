from concurrent.futures import ThreadPoolExecutor

from idum_service.users import load_features
from tests.support.logs import shop_users
from tests.support.servers import service


def test_two_replicas_share_features_and_one_budget(store, tmp_path, postgres, redis_server):
    shared = {"database_url": postgres.new_database(), "redis_url": redis_server.url}
    users = shop_users(300)
    load_features(users, id="user_id", **shared)
    with service(store, tmp_path, **shared) as one, service(store, tmp_path, **shared) as two:

        def baseline(client):
            results = client.post("/uplift", json={"users": [{"id": "u0"}]}).json()["results"]
            return results[0].get("baseline")

        before = baseline(one)
        assert baseline(two) == before
        assert 'idum_cache_lookups_total{result="hit"} 1.0' in two.get("/metrics").text
        one.put("/users/u0", json={"features": users.row(1, named=True)})
        assert baseline(two) == baseline(one) != before
        two.delete("/users/u0")
        assert baseline(one) is None

        terms = {"offers": {"c5": {"cost": 5}}, "budget": 203, "audience": 20}
        one.put("/campaigns/spring", json=terms).raise_for_status()

        def ask(client, id):
            sent = {"campaign": "spring", "users": [{"id": id}]}
            return client.post("/assign", json=sent).raise_for_status().json()

        with ThreadPoolExecutor(16) as pool:
            twice = [[pool.submit(ask, c, id) for c in (one, two)] for id in users["user_id"]]
        answers = [[call.result() for call in pair] for pair in twice]
        assert all(a["assignments"] == b["assignments"] for a, b in answers)
        spent = {client.get("/campaigns/spring").json()["spent"] for client in (one, two)}
        assert spent == {sum(a["spend"] + b["spend"] for a, b in answers)} == {200}
