"""The built wheel, away from the checkout. Its dependencies are those of this environment."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from idum_cli.main import EXTRAS
from tests.support.logs import as_requested, shop_users
from tests.support.servers import service

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", folder, ROOT], check=True)
    return folder


def run(*arguments, folder):
    return subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)


def test_the_demo_earns_more_as_it_learns_and_leaves_only_its_chart(site, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("IDUM_API_KEYS", "the-users-own")
    assert (
        str(site) in run("-c", "import idum_training; print(idum_training)", folder=tmp_path).stdout
    )
    result = run(site / "bin/idum", "demo", "--out", "profit.html", folder=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert all(part in result.stdout for part in ('"uplift"', "-> spend "))
    first, *_, last = re.findall(r"\|(#*) *\|", result.stdout)
    assert len(last) > len(first) + 5
    assert [path.name for path in tmp_path.iterdir()] == ["profit.html"]
    assert "<svg" in (tmp_path / "profit.html").read_text()


def test_it_serves_without_the_train_extra(site, store, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        f"import sys\nsys.modules.update(dict.fromkeys({sorted(EXTRAS)}))"
    )
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(site)]))
    with service(store, tmp_path) as client:
        assert (
            client.post("/assign", json={"users": as_requested(shop_users(9)), "top_k": 2}).json()[
                "expected_uplift"
            ]
            > 0
        )
    result = run(site / "bin/idum", "demo", folder=tmp_path)
    assert (result.returncode, 'Install the "train" extra' in result.stderr) == (2, True)
