"""A slip of a name, a command or a folder spends nothing twice."""

import json
import shutil

import polars as pl
import pytest

from tests.support.logs import as_requested, shop_users
from tests.support.servers import service

TERMS = ["--offer=c5=5", "--budget=500", "--audience=200"]
READ = ["users.csv", "--id=user_id"]


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    def go():
        (folder := tmp_path / "elsewhere").mkdir()
        monkeypatch.chdir(folder)
        return folder

    return go


def test_create_changes_nothing_and_update_creates_nothing(shell, idum):
    shell("create", "spring", *TERMS)
    assert "already" in idum("campaign", "create", "spring", *TERMS, "--budget=5000").err
    assert 'Did you mean "spring"' in idum("campaign", "update", "sprnig", *TERMS).err
    assert [(c["name"], c["budget"]) for c in shell("list", "--json")] == [("spring", 500)]
    assert "budget went from 500 to 100" in shell("update", "spring", "--budget=100")


def test_only_a_new_campaign_makes_a_database_and_it_says_so(shell, idum, tmp_path):
    shop_users(20).write_csv("users.csv")
    for command in (
        ["campaign", "status", "spring"],
        ["campaign", "readout", "spring"],
        ["campaign", "update", "spring", *TERMS],
        ["campaign", "assign", "spring", *READ, "--out=a.csv"],
        ["features", "delete", "u1"],
    ):
        done = idum(*command)
        assert (done.code, str(tmp_path / "idum.db") in done.err) == (2, True)
    assert shell("list", "--json") == []
    assert not list(tmp_path.glob("idum.db*"))
    done = idum("campaign", "create", "spring", *TERMS, "--json")
    assert f"{tmp_path / 'idum.db'} is new" in done.err
    assert json.loads(done.out)["new_database"]
    assert not shell("create", "autumn", *TERMS, "--json")["new_database"]


@pytest.mark.parametrize("name", ["spring", "autumn"])
def test_a_store_beside_its_database_starts_no_other(shell, idum, tmp_path, elsewhere, name):
    shell("create", "spring", *TERMS)
    folder = elsewhere()
    done = idum("campaign", "create", name, *TERMS, "--budget=9", "--store=../models", "--json")
    assert (done.code, done.out, str(tmp_path / "idum.db") in done.err) == (2, "", True)
    assert not list(folder.iterdir())


def test_a_store_remembers_where_a_campaign_was_started(
    shell, idum, tmp_path, elsewhere, monkeypatch, database_url
):
    (tmp_path / "shared").mkdir()
    monkeypatch.setenv("IDUM_STORE", shutil.move("models", tmp_path / "shared"))
    monkeypatch.setenv("IDUM_DATABASE_URL", database_url)
    shell("create", "spring", *TERMS)
    monkeypatch.delenv("IDUM_DATABASE_URL")
    elsewhere()
    assert '"spring" was started in' in idum("campaign", "create", "spring", *TERMS).err
    monkeypatch.setenv("IDUM_DATABASE_URL", "sqlite:///idum.db")
    shell("create", "spring", *TERMS)


def test_a_copied_store_is_a_fresh_start(shell, elsewhere):
    shell("create", "spring", *TERMS)
    elsewhere()
    shutil.copytree("../models", "models")
    shell("create", "spring", *TERMS)


def test_the_commands_say_what_missed_what_is_repeated_and_what_is_left(shell, idum):
    users = shop_users(100).with_columns(user_id=pl.int_range(1001, 1101))
    users.write_csv("users.csv")
    users[:20].cast({"user_id": pl.Float64}).write_csv("floats.csv")
    shell("create", "spring", *TERMS, "--outcome-window=0")
    assert "20 of these ids" in shell("exclude", "spring", "floats.csv", "--id=user_id")
    said = shell("assign", "spring", *READ, "--out=a.csv")
    assert "20 of the 20 excluded ids are here" in said
    assert "is left, and 120 users" in said
    again = shell("assign", "spring", *READ, "--out=a.csv", "--json")
    assert (again["new"], again["repeated"]) == (0, 80)
    assert "No outcomes" in idum("campaign", "export", "spring", "--out=log.csv").err
    assert "yes or no" in idum("campaign", "outcomes", "spring", *READ, "--outcome=basket").err
    shell("update", "spring", "--audience=80")
    assert shell("assign", "spring", *READ, "--out=a.csv", "--reconsider", "--json")["new"] > 0


def test_a_campaign_on_a_model_with_no_effect_says_that_it_only_explores(shell, tmp_path):
    (path,) = tmp_path.glob("models/*/manifest.json")
    path.write_text(path.read_text().replace('"verdict": "target"', '"verdict": "no_effect"'))
    assert "only explores" in shell("create", "spring", *TERMS)
    assert shell("status", "spring", "--json")["explores_only"]


def test_over_http_no_slip_is_silent_and_a_dry_run_leaves_no_trace(light_desk, store, tmp_path):
    terms = {"offers": {"c5": {"cost": 5, "charged": "on_conversion"}}, "budget": 50}
    terms |= {"audience": 300}
    path, users = "/campaigns/spring", as_requested(shop_users(300))
    with service(store, tmp_path) as client:

        def put(name, budget=50, **headers):
            answer = client.put(f"/campaigns/{name}", json=terms | {"budget": budget}, **headers)
            return answer.status_code, answer.json().get("created"), answer.json().get("changed")

        def assign(**more):
            return client.post("/assign", json={"campaign": "spring", "users": users} | more).json()

        assert [put("spring"), put("spring")] == [(200, True, {}), (200, False, {})]
        assert put("spring", 500, headers={"If-None-Match": "*"})[0] == 412
        assert put("autumn", headers={"If-Match": "*"})[0] == 412
        assert [put(name)[0] for name in ("sprnig", "Spring")] == [409, 409]

        # The service drew its own salt, and with an unlucky one the last coupon is not issued.
        with light_desk.ledger.locked("spring") as (_, campaign):
            campaign.state.salt = bytes(16)
        assert assign(dry_run=True)["spend"] == 50
        assert client.get("/drift").json()["rows"] == 0
        lucky = next(row["id"] for row in assign()["assignments"] if row["offer"])
        assert client.get("/drift").json()["rows"] == 300

        answers = [
            client.post(f"{path}/outcomes", json={"outcomes": [{"id": lucky, "outcome": outcome}]})
            for outcome in (-3, True)
        ]
        assert [answer.status_code for answer in answers] == [422, 200]
        metrics = client.get("/metrics").text
        for figure, money in {"spent": 50, "reserved": 45, "paid": 5, "overspent": 0}.items():
            assert f'idum_campaign_{figure}{{campaign="spring"}} {money}.0' in metrics
            assert client.get(path).json()[figure] == answers[1].json()[figure] == money
        assert put("spring", 100) == (200, False, {"budget": {"from": 50, "to": 100}})
        assert (assign()["spend"], assign(reconsider=True)["spend"]) == (0, 50)
