"""Which users a change of model leaves in the window. Each step is taken by hand, in order."""

import os
import shutil
import time
from contextlib import closing

import pytest

from idum.settings import settings
from idum_service.api.worker import Worker
from tests.support.logs import shop_users


@pytest.fixture
def worker(store, model, tmp_path):
    ours = shutil.copytree(store, tmp_path / "models")
    manifest = shutil.copytree(model.path, ours / "next") / "manifest.json"
    manifest.write_text(manifest.read_text().replace(model.version, "next"))
    with closing(Worker(settings(store=ours, database_url=f"sqlite:///{tmp_path}/a.db"))) as worker:
        yield worker


def score(loaded, users):
    loaded.score([loaded.scorer.encoder.frame(shop_users(500)[:users])])


@pytest.mark.parametrize("file_clock_ahead", [0, -60, 60])
@pytest.mark.parametrize("flushed_meanwhile", [False, True])
def test_a_rollback_starts_an_empty_window(worker, model, flushed_meanwhile, file_clock_ahead):
    worker.store.promote("next")
    worker._follow_promotion()
    score(worker.model(model.version), 5)  # A campaign's, on the model that it began with.
    worker.store.rollback()
    os.utime(worker.store.root / "promoted.txt", (time.time() + file_clock_ahead,) * 2)
    if flushed_meanwhile:
        worker._flush()
    worker._follow_promotion()
    assert (worker.drift()["model"], worker.drift()["rows"]) == (model.version, 0)
    score(worker.current_model, 7)
    assert worker.drift()["rows"] == 7


def test_an_older_models_window_has_all_its_users(worker, model):
    score(worker.current_model, 3)
    worker.store.promote("next")
    worker._follow_promotion()
    score(worker.model(model.version), 5)
    assert (worker.drift()["rows"], worker.drift(model.version)["rows"]) == (0, 8)
