import itertools
import json
import re
import runpy
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families

from idum.bundle.store import Store
from idum.errors import Conflict
from tests.support.logs import as_requested, shop_users
from tests.support.servers import eventually, free_port, program, service, workers_of

DEPLOY = Path(__file__).parents[3] / "deploy"
USERS = shop_users(4_000)
CENTS = USERS.with_columns(pl.col("basket") * 100)


def send(client, users, each=50):
    for part in users.iter_slices(each):
        client.post("/uplift", json={"users": as_requested(part)}).raise_for_status()


def total(client, name):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return sum(
        sample.value for family in families for sample in family.samples if sample.name == name
    )


def status(client):
    return client.get("/drift").json()["status"]


def test_ten_calls_are_ten_in_every_scrape_though_a_worker_is_killed(store, tmp_path):
    with service(store, tmp_path, workers=2) as client:
        send(client, USERS[:10], 1)
        time.sleep(2)
        workers_of(client)[0].kill()
        for _ in range(5):
            assert eventually(lambda: total(client, "idum_scored_users_total")) == 10
            assert eventually(lambda: client.get("/drift").json())["rows"] == 10
            time.sleep(0.5)


def test_replicas_agree_and_the_status_follows_the_traffic(store, tmp_path, database_url):
    with (
        service(store, tmp_path, database_url=database_url) as one,
        service(store, tmp_path, database_url=database_url) as two,
    ):
        assert status(one) == "insufficient_data"
        send(one, USERS[:1_500])
        send(two, USERS[1_500:3_000])
        eventually(lambda: one.get("/drift").json()["rows"] == 3_000, 5)
        assert one.get("/drift").json() == two.get("/drift").json()
        assert (status(one), total(one, "idum_drift_status")) == ("stable", 0)
        send(one, CENTS[3_000:3_200])
        eventually(lambda: total(two, "idum_drift_status") == 2, 5)
        assert next(iter(two.get("/drift").json()["features"])) == "basket"
        send(two, USERS[:1_500])
        assert status(two) == "stable"


def test_a_change_of_model_starts_a_new_window_and_a_corrupt_one_is_refused(
    store, model, other_model, tmp_path
):
    ours = Store(shutil.copytree(store, tmp_path / "models"))
    shutil.copytree(other_model.path, ours.root / other_model.version)
    broken = shutil.copytree(other_model.path, ours.root / "broken")
    (broken / "model.onnx").write_bytes(b"not a graph")

    with service(ours.root, tmp_path) as client:

        def window():
            answer = client.get("/drift").json()
            return answer["model"], answer["rows"]

        client.put(
            "/campaigns/spring",
            json={"offers": {"c5": {"cost": 5}}, "budget": 500, "audience": 200},
        )
        send(client, CENTS[:200])
        (ours.root / "promoted.txt").write_text(f"{model.version}\nbroken\n")
        time.sleep(1.5)
        assert window() == (model.version, 200)
        (ours.root / "promoted.txt").write_text(f"{model.version}\n")
        ours.promote(other_model.version)
        eventually(lambda: window() == (other_model.version, 0))
        assert (
            client.post(
                "/assign", json={"campaign": "spring", "users": as_requested(USERS[:5])}
            ).json()["model"]
            == model.version
        )
        with pytest.raises(Conflict, match='needs "region"'):
            ours.promote(model.version)
        ours.rollback()
        eventually(lambda: window() == (model.version, 0))


def test_promote_refuses_a_model_that_drops_an_arm_unless_forced(idum, store, model, tmp_path):
    ours = shutil.copytree(store, tmp_path / "models")
    manifest = shutil.copytree(model.path, ours / "new") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"arms": ["c5", "c20"]}))
    assert 'drops the arm "c10"' in idum("models", "promote", "new").err
    assert idum("models", "promote", "new", "--force").code == 0


def test_simulated_traffic_moves_the_status_and_a_file_gets_the_same_verdict(idum, store, tmp_path):
    with service(store, tmp_path) as client:
        said = idum("simulate", "--send", client.base_url, "--users", 1_500, "--seconds", 0).out
    assert re.findall(r"says: (\w+)", said) == ["stable", "drifted"]
    idum("simulate", "--shifted", "--users", 1_500, "--out", "later.csv")
    assert idum("drift", "later.csv", "--store", store, "--out", "drift.html").out.startswith(
        "drifted"
    )
    assert "recency" in (tmp_path / "drift.html").read_text()


@contextmanager
def prometheus(folder, target):
    """The shipped files, on a faster clock and with this service's address and key."""
    config = (DEPLOY / "prometheus/prometheus.yml").read_text().replace("idum:8000", target)
    config = re.sub(r"interval: \d+s", "interval: 1s", config).replace(
        "/run/secrets/", f"{folder}/"
    )
    rules = (DEPLOY / "prometheus/alerts.yml").read_text().replace("[5m]", "[6s]")
    for name, text in {
        "prometheus.yml": config,
        "alerts.yml": re.sub(r"for: \d+m", "for: 1s", rules),
        "metrics_key": "scraper",
    }.items():
        (folder / name).write_text(text)
    address = f"127.0.0.1:{free_port()}"
    command = [
        program("prometheus"),
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address={address}",
    ]
    with (
        subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process,
        httpx.Client(base_url=f"http://{address}", trust_env=False) as client,
    ):
        try:
            eventually(lambda: client.get("/-/ready").is_success)
            yield lambda query: client.get("/api/v1/query", params={"query": query}).json()["data"][
                "result"
            ]
        finally:
            process.terminate()


def test_the_dashboard_is_what_its_script_builds_and_the_rules_are_valid():
    script = runpy.run_path(str(DEPLOY / "grafana/dashboard.py"))
    assert script["build"]() == script["JSON_FILE"].read_text()
    subprocess.run(
        [program("promtool"), "check", "rules", DEPLOY / "prometheus/alerts.yml"], check=True
    )


def test_the_alert_across_campaigns_fires_only_where_none_shows_it_alone(tmp_path):
    def case(of_campaign, alerts):
        series = {"idum_effect_status": 1, 'idum_campaign_effect_status{campaign="a"}': of_campaign}
        return {
            "input_series": [{"series": name, "values": f"{n} {n}"} for name, n in series.items()],
            "promql_expr_test": [
                {
                    "expr": "count by (alertname) (ALERTS)",
                    "eval_time": "1m",
                    "exp_samples": [{"labels": f'{{alertname="{alerts}"}}', "value": 1}],
                }
            ],
            "interval": "1m",
        }

    tests = [case(0, "IdumEffectLost"), case(1, "IdumCampaignEffectLost")]
    file = tmp_path / "alerts_test.yml"
    rules = [str(DEPLOY / "prometheus/alerts.yml")]
    file.write_text(json.dumps({"rule_files": rules, "tests": tests}))
    subprocess.run([program("promtool"), "test", "rules", file], check=True)


def test_every_panel_has_data_and_alerts_fire_and_clear(store, tmp_path, redis_server):
    panels = json.loads((DEPLOY / "grafana/dashboards/idum.json").read_text())["panels"]
    queries = [
        t["expr"].replace("$__rate_interval", "30s")
        for panel in panels
        for t in panel.get("targets", ())
    ]
    keys = {"api_keys": "key", "metrics_key": "scraper", "redis_url": redis_server.url}
    with (
        service(store, tmp_path, **keys) as client,
        prometheus(tmp_path, client.base_url.netloc.decode()) as ask,
    ):
        client.headers["authorization"] = "Bearer key"
        client.put(
            "/campaigns/spring",
            json={"offers": {"c5": {"cost": 5}}, "budget": 4_000, "audience": 4_000},
        )

        starts = itertools.cycle(range(0, 4_000, 400))

        def firing(users):
            send(client, users.slice(next(starts), 400))
            client.post("/assign", json={"campaign": "spring", "users": as_requested(users[:200])})
            client.post("/uplift", json={"users": [{"id": "stranger"}]})
            client.get("/users/stranger")
            time.sleep(0.3)
            return {alert["metric"]["alertname"] for alert in ask('ALERTS{alertstate="firing"}')}

        def empty():
            return [
                query for query in queries if not any(r["value"][1] != "NaN" for r in ask(query))
            ]

        terms = {"offers": {"c5": {"cost": 5}}, "budget": 6_000, "audience": 4_000, "holdout": 0.4}
        client.put("/campaigns/autumn", json=terms)
        everyone = {"campaign": "autumn", "users": as_requested(USERS)}
        rows = client.post("/assign", json=everyone).json()["assignments"]

        def report(recipients_buy_one_in):
            outcomes = [
                {
                    "id": row["id"],
                    "outcome": int(i % (recipients_buy_one_in if row["offer"] else 4) == 0),
                }
                for i, row in enumerate(rows)
            ]
            client.post(
                "/campaigns/autumn/outcomes", json={"outcomes": outcomes}
            ).raise_for_status()

        report(2)
        eventually(lambda: not firing(USERS) and not empty(), 60)
        assert len(queries) == 22

        report(20)
        drift = client.get("/drift").json()
        assert (drift["status"], drift["effect"]["status"]) == ("drifted", "harm")
        assert client.get("/campaigns/autumn").json()["paused"] == "harm"
        harm = {"IdumDrifted", "IdumCampaignEffectLost", "IdumCampaignPausedItself"}
        eventually(lambda: firing(USERS) == harm, 60)
        report(2)
        client.post("/campaigns/autumn/resume")

        broken = CENTS.with_columns(pl.col("user_id") + "-new")
        eventually(
            lambda: (
                firing(broken)
                == {"IdumDrifted", "IdumOutOfDistribution", "IdumCampaignPausedItself"}
            ),
            60,
        )
        client.post("/campaigns/spring/resume")
        eventually(lambda: not firing(USERS), 60)
