"""Commands that are killed, or run out of disk, part of the way through."""

import json
import resource
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from idum.bundle.store import Store
from idum_service.features.loading import CHUNK_USERS
from tests.support.logs import experiment, shop_users

TRAIN = ["train", "log.csv", "--treatment=t", "--outcome=y", "--model=gbr", "--set=rounds=1"]
KILL = """
import os, sys, {module} as module
from idum_cli.main import main
real, calls = module.{name}, []
def fatal(*arguments):
    calls.append(real(*arguments))
    if len(calls) == {calls}:
        os.kill(os.getpid(), 9)
    return calls[-1]
module.{name} = fatal
main()
"""


def killed_after(module, name, calls, *arguments):
    script = KILL.format(module=module, name=name, calls=calls)
    assert subprocess.run([sys.executable, "-c", script, *arguments]).returncode == -9


def with_little_disk(most_bytes, *arguments):
    """No file may grow past `most_bytes`: a write then fails as it does on a full disk."""
    done = subprocess.run(
        [sys.executable, "-B", "-m", "idum_cli", *map(str, arguments)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    return done.stderr


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def models(idum, store, tmp_path):
    experiment(300).write_csv(tmp_path / "log.csv")
    return shutil.copytree(store, tmp_path / "models")


def test_training_on_a_full_disk_leaves_the_store_as_it_was(models):
    before = contents(models)
    assert "File too large" in with_little_disk(12_000, *TRAIN)
    assert contents(models) == before


def test_a_kill_while_the_bundle_is_written_adds_no_model_and_is_cleared_up(models, model, idum):
    before = contents(models)
    killed_after("idum.bundle.store", "_write_durably", 2, *TRAIN)
    assert Store(models).versions() == [model.version]
    assert before.items() < contents(models).items()
    assert idum(*TRAIN).code == 0
    assert (Store(models).current(), len(Store(models).versions())) == (model.version, 2)
    assert not list(models.glob(".draft*"))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize("most_bytes", [1_000, 2_200_000])
def test_scores_on_a_full_disk_leave_the_old_file(models, tmp_path, suffix, most_bytes):
    """At the larger limit the parts fit, and the whole does not."""
    shop_users(200_000 if suffix != "xlsx" else 40_000).write_parquet("users.parquet")
    (tmp_path / f"out.{suffix}").write_text("old")
    before = contents(tmp_path)
    said = with_little_disk(most_bytes, "score", "users.parquet", "--out", f"out.{suffix}")
    assert "File too large" in said
    assert contents(tmp_path) == before


@pytest.mark.parametrize("fault", ["kill", "disk"])
def test_a_half_finished_load_can_be_run_again(idum, fault):
    def stored():
        with closing(sqlite3.connect("idum.db")) as connection:
            return dict(connection.execute("SELECT id, features FROM user_features"))

    users, load = shop_users(3 * CHUNK_USERS), ["features", "load", "users.parquet", "--id=user_id"]
    users.write_parquet("users.parquet")
    if fault == "kill":
        killed_after("idum_service.features.store", "FeatureStore.put", 1, *load)
    else:
        assert "database" in with_little_disk(1_300_000, *load)
    assert len(stored()) == CHUNK_USERS
    assert idum(*load).code == 0
    expected = {row.pop("user_id"): row for row in users.to_dicts()}
    assert {id: json.loads(features) for id, features in stored().items()} == expected
