"""One real campaign on the simulated shop, and as many reruns of its lottery as are wanted.

The campaign is run once by the product, which gives every user's chances and baseline. A trial
draws the offers again by those chances, draws the outcomes, and hands both to the estimator.
"""

import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np
import polars as pl
import sqlalchemy as sa

from idum.arrays import Flags, Floats, Integers
from idum.bundle.store import Store
from idum.tables import Table
from idum_service.campaigns import lifecycle
from idum_service.campaigns.assignment.files import FileRun
from idum_service.campaigns.ledger.storage import Ledger
from idum_service.campaigns.reporting.sums import NO_OFFER, Sums, Totals
from idum_service.database.connection import Database
from idum_service.database.tables import decisions
from idum_training import simulate

COSTS = {"c5": 5.0, "c10": 10.0}
VALUE = 80.0
SPENDERS = 0.15
"""For skewed spend, buying is this much rarer, and a buyer's amount is log-normal with sigma 1."""


@dataclass(frozen=True)
class Design:
    """Each array has a row for each user."""

    holdout: float
    chances: Floats
    baseline: Floats
    """As predicted, like the `uplift` of the offer that was meant for the user."""
    uplift: Floats
    rates: Floats
    """[users, offers + 1]: the true chance of buying with each offer, and last with none."""
    spend: bool = False

    @classmethod
    def of(cls, store: Store, users: int, budget: int, **terms: float) -> Self:
        shop = simulate("shop", users, draw=11)
        offers = {name: {"cost": cost} for name, cost in COSTS.items()}
        given = {"offers": offers, "budget": budget, "audience": users, "value": VALUE, **terms}
        with (
            TemporaryDirectory() as folder,
            closing(Database(f"sqlite:///{folder}/db")) as database,
        ):
            ledger = Ledger(database, store=store)
            campaign = lifecycle.create(ledger, store, "trial", given).campaign
            table = Table(shop.log.drop("week", "coupon", "bought"))
            list(FileRun(ledger, store, "trial", table, "user_id").batches())
            with database.reading() as connection:
                query = sa.select(*decisions.c["user_id", "chances", "baseline", "uplift"])
                logged = pl.read_database(query, connection, infer_schema_length=None)
        rows = shop.truth.join(logged, "user_id", suffix="_predicted", maintain_order="left")
        effects = rows.select(*(f"uplift_{name}" for name in COSTS), none=0.0).to_numpy()
        return cls(
            campaign.terms.holdout,
            np.array([[json.loads(text)[name] for name in COSTS] for text in rows["chances"]]),
            rows["baseline_predicted"].to_numpy(),
            rows["uplift"].fill_null(0).to_numpy(),
            rows["baseline"].to_numpy()[:, None] + effects,
        )

    def of_spend(self) -> Self:
        """A buyer spends 1 on average."""
        scaled = {name: SPENDERS * getattr(self, name) for name in ("baseline", "uplift", "rates")}
        return replace(self, spend=True, **scaled)

    def with_effect(self, change: Callable[[Floats, Floats], Floats]) -> Self:
        """`change` takes the rates with no offer and with each, and gives new ones with each."""
        none = self.rates[:, -1:]
        return replace(self, rates=np.hstack([change(none, self.rates[:, :-1]).clip(0, 1), none]))

    def trial(self, rng: np.random.Generator) -> Trial:
        users = len(self.rates)
        lot = rng.random(users)
        offer = (lot[:, None] >= self.chances.cumsum(1)).sum(1)
        offer[offer == len(COSTS)] = NO_OFFER
        rate = self.rates[np.arange(users), offer]
        y = (rng.random(users) < rate).astype(np.float64)
        if self.spend:
            y[y > 0] = rng.lognormal(-0.5, 1, np.count_nonzero(y))
        return Trial(self, lot >= 1 - self.holdout, offer, y, rate - self.rates[:, -1])


@dataclass(frozen=True)
class Trial:
    design: Design
    held: Flags
    offer: Integers
    y: Floats
    effect: Floats
    """The true effect of what each user got."""

    @property
    def cost(self) -> Floats:
        return np.array([*COSTS.values(), 0.0])[self.offer]

    def sums(self, users: slice = slice(None), arrived: Flags | bool = True) -> Sums:
        """What the ledger would add up of these users, from a file of buyers alone."""
        design = self.design
        y = (self.y * arrived)[users]
        b = design.baseline[users]
        ones = np.ones(len(y))
        totals = Totals(
            users=ones,
            reported=y != 0,
            buyers=y != 0,
            y=y,
            yy=y * y,
            yyy=y * y * y,
            b=b,
            bb=b * b,
            yb=y * b,
            uplift=design.uplift[users],
            predicted=ones,
            charged=self.cost[users],
        )
        chances = design.chances[users]
        predicted = [True] * len(COSTS)
        return Sums.of(
            np.array(totals).T, self.offer[users], chances, 1 - chances.sum(1), predicted
        )


def no_effect(none: Floats, each: Floats) -> Floats:
    return np.broadcast_to(none, each.shape)
