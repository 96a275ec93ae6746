import json
from copy import copy
from decimal import Decimal
from functools import cache

import numpy as np
import polars as pl

from idum.scoring.scorer import Scorer
from idum.tables import Table
from idum_service.api.fast_path.json_bodies import read_uplift
from idum_service.campaigns import lifecycle
from idum_service.campaigns.assignment import requests
from idum_service.campaigns.assignment.files import FileRun
from idum_service.campaigns.ledger import exclusions, outcomes, redemptions
from idum_service.campaigns.ledger.storage import Ledger
from idum_service.campaigns.reporting.export import Export
from idum_service.campaigns.reporting.readout import readout
from idum_service.campaigns.reporting.status import CampaignStatus
from idum_service.monitoring.drift_windows import Monitor
from idum_service.scoring.batches import LoadedModel
from tests.support.logs import as_requested

TERMS = {"offers": {"c5": {"cost": 5}, "c10": {"cost": 10}}, "budget": 2_000, "audience": 1_000}


class Desk:
    """One campaign, called directly, on a clock that the test sets."""

    def __init__(self, features, store, name="spring"):
        self.now, self.features, self.store = 1_700_000_000.0, features, store
        self.ledger = Ledger(features.database, lambda: self.now, store)
        self.name = name
        self.model = cache(self._model)

    def put(self, **terms):
        return lifecycle.put(self.ledger, self.store, self.name, TERMS | terms).campaign

    def ask(self, users, **more):
        users = users if isinstance(users, list) else as_requested(users)
        sent = read_uplift(bytearray(json.dumps({"users": users}).encode()), 10**6)
        request = requests.CampaignRequest(sent, self.name, **more)
        (result,) = requests.assign([request], self.ledger, self.features, self.model)
        if isinstance(result, Exception):
            raise result
        return result

    def _model(self, version):
        scorer = Scorer(self.store.open(version))
        return LoadedModel(scorer, Monitor(scorer.manifest, self.features.database))

    def reasons(self, users):
        return [row["reason"] for row in self.ask(users)["assignments"]]

    def mail(self, frame, **more):
        run = FileRun(self.ledger, self.store, self.name, Table(frame), "user_id", **more)
        yield from run.batches()
        run.finish()

    def mailed(self, frame, **more):
        return pl.concat(self.mail(frame, **more))

    def update(self, force=False, **terms):
        return lifecycle.update(self.ledger, self.store, self.name, terms, force)

    def exclude(self, ids, **more):
        return exclusions.exclude(self.ledger, self.name, list(ids), **more)

    def report(self, ids, values, **more):
        values = [values] * len(ids) if np.isscalar(values) else np.asarray(values, float).tolist()
        return outcomes.record(self.ledger, self.name, list(ids), values, **more)

    def redeem(self, id, order, basket):
        return redemptions.redeem(self.ledger, self.name, id, order, Decimal(str(basket)))

    def cancel(self, order):
        return redemptions.cancel(self.ledger, self.name, order)

    def beside(self, name):
        """Another campaign, on the same database and clock."""
        other = copy(self)
        other.name = name
        return other

    def readout(self):
        return readout(self.ledger, self.name).model_dump()

    def exported(self, everything=False):
        return pl.concat(Export.of(self.ledger, self.store, self.name, everything).batches())

    def status(self):
        return CampaignStatus.of(self.ledger.settled(self.name), self.ledger.clock()).model_dump()
