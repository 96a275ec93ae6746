"""Nothing here imports torch until it is used, so that the workers start without that wait."""

import os
import shutil
import sys
from contextlib import closing
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from filelock import FileLock
from hypothesis import settings

from idum import load
from idum.bundle.store import Store
from idum_cli.main import main
from idum_training import simulate
from tests.support import servers

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
for name in [name for name in os.environ if name.upper().startswith("IDUM_")]:
    del os.environ[name]
# Where this is set, each process that a test starts would compile the whole product again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# The workers fill the cores, so a second thread of BLAS or OpenMP would only spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def onnx_operators_listed_once():
    """torch makes the same table of ONNX operators for every export, which takes a second."""
    from torch.onnx._internal.exporter._registration import ONNXRegistry

    with patch.object(
        ONNXRegistry, "from_torchlib", staticmethod(cache(ONNXRegistry.from_torchlib))
    ):
        yield


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory, worker_id):
    """The first worker to ask for a model trains it. Each worker gets a store of its own."""
    from idum_training import train
    from tests.support.logs import SHOP

    own = tmp_path_factory.getbasetemp()
    shared = own if worker_id == "master" else own.parent

    def trained(name, log, **options):
        store = shared / f"{name}-model"
        with FileLock(store.with_suffix(".lock")):
            if not Store(store).versions():
                train(log, **SHOP, **options, store=store, device="cpu")
        return load(shutil.copytree(store, tmp_path_factory.mktemp(name) / "models"), device="cpu")

    return trained


@pytest.fixture(scope="session")
def model(trained_once):
    """The default model, on the simulated shop. Tests that change its store copy it first."""
    return trained_once("default", simulate("shop").log, environment="week")


@pytest.fixture(scope="session")
def store(model):
    return model.path.parent


@pytest.fixture(scope="session")
def other_model(trained_once):
    """A linear model of the same shop, which reads fewer features."""
    return trained_once(
        "other",
        simulate("shop", 6_000).log,
        ignore=["week", "region"],
        model="gbr",
        settings={"global_balance": False},
    )


@pytest.fixture(scope="session")
def cost_model(trained_once):
    """A quick model of the shop with percentage coupons, which has learnt their cost."""
    return trained_once(
        "cost",
        simulate("baskets").log,
        cost="discount",
        ignore=["week", "revenue"],
        model="tarnet",
        settings={"rounds": 10},
    )


@pytest.fixture
def redis_server(tmp_path):
    server = servers.Redis(tmp_path)
    yield server
    server.stop()


@pytest.fixture(scope="session")
def postgres():
    with closing(servers.Postgres()) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'idum.db'}"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def idum(monkeypatch, capsys, tmp_path):
    """Run the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["idum", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=ended.value.code, out=out, err=err)

    return run
