import os
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest
from hypothesis import settings

from idum_cli.main import main
from idum_training import simulate, train
from tests.support import servers
from tests.support.logs import SHOP

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
for name in [name for name in os.environ if name.upper().startswith("IDUM_")]:
    del os.environ[name]


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """The default model, on the simulated shop. Tests that change its store copy it first."""
    store = tmp_path_factory.mktemp("models")
    return train(simulate("shop").log, **SHOP, environment="week", store=store, device="cpu")


@pytest.fixture(scope="session")
def store(model):
    return model.path.parent


@pytest.fixture(scope="session")
def other_model(tmp_path_factory):
    """A linear model of the same shop, which reads fewer features."""
    log, store = simulate("shop", 6_000).log, tmp_path_factory.mktemp("other")
    return train(
        log,
        **SHOP,
        ignore=["week", "region"],
        model="gbr",
        settings={"global_balance": False},
        store=store,
        device="cpu",
    )


@pytest.fixture(scope="session")
def cost_model(tmp_path_factory):
    """A quick model of the shop with percentage coupons, which has learnt their cost."""
    return train(
        simulate("baskets").log,
        **SHOP,
        cost="discount",
        ignore=["week", "revenue"],
        model="tarnet",
        settings={"rounds": 10},
        store=tmp_path_factory.mktemp("cost"),
        device="cpu",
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
