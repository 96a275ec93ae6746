import json
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal

from idum.allocation.narrowing import GATHERED_USERS
from tests.support.logs import experiment, shop_users
from tests.support.ray_cluster import ray_cluster
from tests.support.rules import LIMITED, with_fields
from tests.support.servers import eventually, free_port

USERS = GATHERED_USERS * 5 // 2
RULE = ["--offer", "c5=5", "--offer", "c10=10", "--budget", 150_003, "--top-k", 20_000]


@pytest.fixture(scope="module")
def cluster():
    with ray_cluster() as running:
        yield running


@pytest.fixture
def users(tmp_path):
    """Files of unequal size. Each user has nine twins, so the last offers go by the id's hash."""
    (folder := tmp_path / "users").mkdir()
    frame = pl.concat([shop_users(USERS // 10)] * 10).with_columns(user_id=pl.int_range(USERS))
    for name, rows in {
        "a": slice(70_001),
        "b": slice(70_001, 70_004),
        "c": slice(70_004, None),
    }.items():
        frame[rows].write_parquet(folder / f"{name}.parquet")
    return folder


def started(cluster, *arguments):
    command = [sys.executable, "-m", "idum_cli", *arguments, "--json", "--ray", cluster[0]]
    return subprocess.Popen(
        map(str, command), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def result(process):
    out, err = process.communicate(timeout=180)
    assert process.returncode == 0, err
    return json.loads(out)


def kill_a_busy_worker(parent):
    for process in parent.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "ray::MapBatches" in " ".join(process.cmdline()):
                process.kill()
                return True
    return False


def test_scores_equal_one_machines(cluster, users, store, idum):
    common = ["score", users, "--id", "user_id", "--store", store]
    spread = result(started(cluster, *common, "--out", "spread.csv"))
    assert json.loads(idum(*common, "--out", "alone.csv", "--json").out) == spread
    assert_frame_equal(pl.read_csv("spread.csv"), pl.read_csv("alone.csv"), check_exact=True)


def test_offers_equal_one_machines_though_a_worker_is_killed(cluster, users, store, idum):
    common = ["assign", users, "--id", "user_id", "--store", store, *RULE]
    process = started(cluster, *common, "--out", "spread")
    eventually(lambda: kill_a_busy_worker(cluster[1]), 90)
    spread, alone = result(process), json.loads(idum(*common, "--out", "a.parquet", "--json").out)
    for total in ("expected_uplift", "upper_bound", "incremental"):  # Added up in another order.
        assert spread.pop(total) == pytest.approx(alone.pop(total), rel=1e-12)
    assert spread == alone
    assert spread["spend"] == 150_000
    assert_frame_equal(pl.read_parquet("spread"), pl.read_parquet("a.parquet"), check_exact=True)


def test_an_id_in_two_files_is_refused_and_nothing_is_written(cluster, users, store, tmp_path):
    pl.read_parquet(users / "a.parquet")[77].write_parquet(users / "b.parquet")
    arguments = ["assign", users, "--id", "user_id", "--store", store, "--top-k", 5]
    process = started(cluster, *arguments, "--out", tmp_path / "out")
    assert process.communicate(timeout=180)[1].endswith(
        '"77" appears twice. List each user once.\n'
    )
    assert (process.returncode, list(tmp_path.iterdir())) == (2, [users])


def test_trials_on_the_cluster_equal_one_machines(cluster, idum):
    experiment(600).write_csv("log.csv")
    common = ["tune", "log.csv", "--treatment=t", "--outcome=y", "--model=tarnet", "--trials=3"]
    spread = result(started(cluster, *common, "--study", "spread.db"))
    assert json.loads(idum(*common, "--study", "alone.db", "--json").out) == spread


def test_no_cluster_is_a_quick_and_clear_error(users, store, idum):
    address = f"127.0.0.1:{free_port()}"
    refused = idum("score", users, "--out", "out", "--store", store, "--ray", address)
    assert (refused.code, "No Ray cluster answers" in refused.err) == (2, True)


def test_a_model_that_showed_no_effect_is_refused_unless_forced(cluster, users, model, idum):
    manifest = Path(shutil.copytree(model.path, Path("models", model.version)), "manifest.json")
    fields = json.loads(manifest.read_text())
    fields["validation"]["verdict"] = "no_effect"
    manifest.write_text(json.dumps(fields))
    common = ["assign", users, "--store", manifest.parent, "--top-k", 5, "--out", "forced"]
    assert "--force" in idum(*common, "--ray", cluster[0]).err
    forced = result(started(cluster, *common, "--force"))
    assert (sum(forced["issued"].values()), forced["expected_uplift"]) == (5, 0)


def test_limits_give_one_machines_offers(cluster, store, idum, tmp_path):
    (folder := tmp_path / "users").mkdir()
    frame = with_fields(shop_users(3_000))
    frame[:1_000].with_columns(years=pl.lit(None, pl.Int64)).write_parquet(folder / "a.parquet")
    frame[1_000:].write_parquet(folder / "b.parquet")
    (tmp_path / "terms.json").write_text(json.dumps(LIMITED))
    common = ["assign", folder, "--store", store, "--terms", "terms.json"]
    spread = result(started(cluster, *common, "--out", "spread"))
    alone = json.loads(idum(*common, "--out", "a.parquet", "--json").out)
    assert spread["limits"] == alone["limits"]
    assert_frame_equal(pl.read_parquet("spread"), pl.read_parquet("a.parquet"), check_exact=True)
