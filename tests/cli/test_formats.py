"""What an earlier release stored opens whole. Each fixture folder was written by that release."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.support.servers import service

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(params=sorted(path.name for path in FIXTURES.glob("*/")), autouse=True)
def stored(request, tmp_path):
    shutil.copytree(FIXTURES / request.param, tmp_path, dirs_exist_ok=True)
    (tmp_path / "database.sqlite").rename(tmp_path / "idum.db")


def test_the_bundle_gives_the_scores_that_it_gave(idum):
    assert idum("score", "users.csv", "--id=user_id", "--out=now.csv").code == 0
    assert_frame_equal(pl.read_csv("now.csv"), pl.read_csv("scores.csv"), abs_tol=1e-6)
    assert idum("campaign", "plan", "--offer=c5=5", "--audience=1000").code == 0


def test_the_campaign_keeps_its_ledger_and_goes_on(idum):
    def status():
        return json.loads(idum("campaign", "status", "spring", "--json").out)

    assert idum("campaign", "export", "spring", "--out=now.csv").code == 0
    assert_frame_equal(pl.read_csv("now.csv"), pl.read_csv("export.csv"))
    before, earlier = status(), pl.read_csv("offers.csv")
    assert (
        idum("campaign", "assign", "spring", "users.csv", "--id=user_id", "--out=a.csv").code == 0
    )
    offers = pl.read_csv("a.csv")
    erased = ~pl.col("user_id").is_in(pl.read_csv("export.csv")["user_id"].to_list())
    assert_frame_equal(
        offers[: len(earlier)].select(earlier.columns),
        earlier.with_columns(pl.when(~erased).then("uplift").name.keep()),
    )
    assert offers["reason"][-2:].to_list() == ["excluded"] * 2
    assert before["decided"] < status()["decided"] == (offers["reason"] != "excluded").sum()
    assert status()["spent"] == offers["cost"].sum()


def test_the_stored_users_are_served(tmp_path):
    with closing(sqlite3.connect(tmp_path / "idum.db")) as database:
        stored = dict(database.execute("SELECT id, features FROM user_features"))
    scores = pl.read_csv(tmp_path / "scores.csv")
    # A user who was stored again under another spelling has other features than those scored.
    again = [f"{id}.0" for id in stored]
    expected = scores.filter(pl.col("user_id").is_in(list(stored)), ~pl.col("user_id").is_in(again))
    with service(tmp_path / "models", tmp_path) as client:
        answer = client.post("/uplift", json={"users": [{"id": id} for id in expected["user_id"]]})
    baselines = [result["baseline"] for result in answer.json()["results"]]
    assert len(baselines) >= 60
    assert baselines == pytest.approx(expected["baseline"].to_list(), abs=1e-6)
