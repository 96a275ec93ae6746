"""Our side: what `campaign create`, `assign`, `outcomes` and `retrain` call, on their defaults."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.season.worlds import CONTROL, VALUE, Mailing
from idum.arrays import Integers
from idum.bundle.store import Store
from idum.tables import Table
from idum_service.campaigns import lifecycle
from idum_service.campaigns.assignment.files import FileRun
from idum_service.campaigns.ledger import outcomes
from idum_service.campaigns.ledger.storage import Ledger
from idum_service.campaigns.reporting.history import read_history
from idum_service.database.connection import Database
from idum_training import retrain, train


class Ours:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.store = Store(folder / "models")
        self.week = 0

    @property
    def campaign(self) -> str:
        return f"week-{self.week}"

    def start(self, mailing: Mailing, arm: Integers, bought: Integers) -> None:
        log = self.folder / "first.csv"
        mailing.users.with_columns(offer=np.array(mailing.arms)[arm], bought=bought).write_csv(log)
        columns = {"treatment": "offer", "control": CONTROL, "outcome": "bought", "id": "user"}
        train(log, **columns, store=self.store.root)

    def assign(self, mailing: Mailing) -> Integers:
        self.week += 1
        terms = {
            "offers": {name: {"cost": cost} for name, cost in mailing.offers.items()},
            "budget": mailing.budget,
            "audience": len(mailing.users),
            "value": VALUE,
            "outcome_window": 0,  # A week passes in no time.
        }
        with self.ledger() as ledger:
            lifecycle.create(ledger, self.store, self.campaign, terms)
            run = FileRun(ledger, self.store, self.campaign, Table(mailing.users), "user")
            offers = pl.concat(run.batches())["offer"]
            run.finish()
        return offers.fill_null(CONTROL).cast(pl.Enum(mailing.arms)).to_physical().to_numpy()

    def learn(self, mailing: Mailing, arm: Integers, bought: Integers) -> None:
        with self.ledger() as ledger:
            ids = mailing.users["user"].to_list()
            outcomes.record(ledger, self.campaign, ids, bought.astype(float).tolist())
            self.retrained = retrain(
                lambda: read_history(ledger, self.store), store=self.store.root
            )

    @contextmanager
    def ledger(self) -> Iterator[Ledger]:
        with closing(Database(f"sqlite:///{self.folder / 'idum.db'}")) as database:
            yield Ledger(database, store=self.store)
