import json
import shutil
from contextlib import closing

import numpy as np
import polars as pl
import pytest

from idum.bundle.store import Store
from idum.scoring.scorer import Scorer
from idum.settings import settings
from idum.tables import Table
from idum_service.api.fast_path.json_bodies import read_uplift
from idum_service.campaigns import lifecycle
from idum_service.campaigns.assignment import requests
from idum_service.campaigns.assignment.files import FileRun
from idum_service.campaigns.ledger import exclusions, outcomes
from idum_service.campaigns.ledger.storage import Ledger
from idum_service.campaigns.reporting.export import Export
from idum_service.campaigns.reporting.readout import readout
from idum_service.campaigns.reporting.status import CampaignStatus
from idum_service.features.store import FeatureStore
from idum_service.monitoring.drift_windows import Monitor
from idum_service.scoring.batches import LoadedModel
from tests.support.logs import as_requested

TERMS = {"offers": {"c5": {"cost": 5}, "c10": {"cost": 10}}, "budget": 2_000, "audience": 1_000}


@pytest.fixture(autouse=True)
def fixed_salts(monkeypatch):
    """So that the same users are held out on every run."""
    monkeypatch.setattr("secrets.token_bytes", bytes)


class Desk:
    """One campaign, called directly, on a clock that the test sets."""

    def __init__(self, features, store):
        self.now, self.features, self.store = 1_700_000_000.0, features, store
        self.ledger = Ledger(features.database, lambda: self.now)

    def put(self, **terms):
        return lifecycle.put(self.ledger, self.store, "spring", TERMS | terms).campaign

    def ask(self, users, **more):
        users = users if isinstance(users, list) else as_requested(users)
        sent = read_uplift(bytearray(json.dumps({"users": users}).encode()), 10**6)
        request = requests.CampaignRequest(sent, "spring", **more)
        (result,) = requests.assign([request], self.ledger, self.features, self.model)
        if isinstance(result, Exception):
            raise result
        return result

    def model(self, version):
        scorer = Scorer(self.store.open(version))
        return LoadedModel(scorer, Monitor(scorer.manifest, self.features.database))

    def reasons(self, users):
        return [row["reason"] for row in self.ask(users)["assignments"]]

    def mail(self, frame, **more):
        run = FileRun(self.ledger, self.store, "spring", Table(frame), "user_id", **more)
        yield from run.batches()
        run.finish()

    def mailed(self, frame, **more):
        return pl.concat(self.mail(frame, **more))

    def update(self, force=False, **terms):
        return lifecycle.update(self.ledger, self.store, "spring", terms, force)

    def exclude(self, ids, **more):
        return exclusions.exclude(self.ledger, "spring", list(ids), **more)

    def report(self, ids, values, **more):
        values = [values] * len(ids) if np.isscalar(values) else np.asarray(values, float).tolist()
        return outcomes.record(self.ledger, "spring", list(ids), values, **more)

    def readout(self):
        return readout(self.ledger, "spring").model_dump()

    def exported(self, everything=False):
        return pl.concat(Export.of(self.ledger, self.store, "spring", everything).batches())

    def status(self):
        return CampaignStatus.of(self.ledger.settled("spring"), self.now).model_dump()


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
