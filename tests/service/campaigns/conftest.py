import json
import shutil
from contextlib import closing

import pytest

from idum.bundle.store import Store
from idum.settings import settings
from idum_service.features.store import FeatureStore
from tests.support.desk import Desk


@pytest.fixture(autouse=True)
def fixed_salts(monkeypatch):
    """So that the same users are held out on every run."""
    monkeypatch.setattr("secrets.token_bytes", bytes)


@pytest.fixture
def shell(idum, store, tmp_path):
    """Commands that must succeed, in a folder with a copy of the store. JSON comes parsed."""
    shutil.copytree(store, tmp_path / "models", ignore=shutil.ignore_patterns(".*"))

    def run(*arguments):
        done = idum("campaign", *arguments)
        assert done.code == 0, done.err
        return json.loads(done.out) if "--json" in arguments else done.out

    return run


def open_desk(url, store, tmp_path):
    with closing(FeatureStore(settings(database_url=url))) as features:
        yield Desk(features, Store(shutil.copytree(store, tmp_path / "models")))


@pytest.fixture
def desk(database_url, store, tmp_path):
    """On each database."""
    yield from open_desk(database_url, store, tmp_path)


@pytest.fixture
def light_desk(store, tmp_path):
    """On SQLite alone."""
    yield from open_desk(f"sqlite:///{tmp_path}/idum.db", store, tmp_path)


@pytest.fixture
def coupon_desk(database_url, cost_model, tmp_path):
    """On each database, with the model of the shop that has percentage coupons."""
    yield from open_desk(database_url, cost_model.path.parent, tmp_path)
