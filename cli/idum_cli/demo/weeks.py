"""A few weeks of the loop, from no model, in a shop whose true uplift is known."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from idum.allocation import solve
from idum.arrays import Floats, Indices
from idum.bundle.store import Store
from idum.tables import Table
from idum_service.campaigns import lifecycle
from idum_service.campaigns.assignment.files import FileRun
from idum_service.campaigns.ledger import outcomes
from idum_service.campaigns.ledger.storage import Ledger
from idum_service.campaigns.reporting.history import read_history
from idum_service.database.connection import Database
from idum_training import retrain, simulate

WEEKS = 4
USERS = 12_000
BUDGET = 18_000
VALUE = 100
COSTS = {"none": 0, "c5": 5, "c10": 10}
OFFERS = {name: {"cost": cost} for name, cost in COSTS.items() if cost}


@dataclass(frozen=True)
class Week:
    number: int
    recipients: int
    spend: int
    profit: float
    """The true expected profit, over giving nothing."""
    best_profit: float
    """That of a policy that knows the truth."""


def shop(users: int, draw: int) -> tuple[pl.DataFrame, Floats]:
    """Users, and [users, arms]: each one's true chance of buying, with no coupon first."""
    world = simulate("shop", users, draw=draw)
    uplift = world.truth.select(f"uplift_{name}" for name in OFFERS).to_numpy()
    chances = world.truth["baseline"].to_numpy()[:, None] + np.pad(uplift, ((0, 0), (1, 0)))
    ids = pl.format(f"{draw}-{{}}", "user_id")
    return world.log.drop("week", "coupon", "bought").with_columns(user_id=ids), chances


def run_weeks(folder: Path, step: Callable[[str], None]) -> list[Week]:
    """Leaves the last week's model in the folder's `models`."""
    store = Store(folder / "models")
    weeks: list[Week] = []
    with closing(Database(f"sqlite:///{folder / 'idum.db'}")) as database:
        ledger = Ledger(database, store=store)
        for number in range(1, WEEKS + 1):
            step(f"Week {number} of {WEEKS}")
            if weeks:
                retrain(partial(read_history, ledger, store), store=store.root)
            weeks.append(_campaign(ledger, store, number))
    return weeks


def _campaign(ledger: Ledger, store: Store, number: int) -> Week:
    name = f"week-{number}"
    users, chances = shop(USERS, draw=number)
    terms = {"offers": OFFERS, "budget": BUDGET, "audience": USERS, "value": VALUE}
    lifecycle.create(ledger, store, name, terms | {"outcome_window": 0})
    run = FileRun(ledger, store, name, Table(users), "user_id")
    offers = pl.concat(run.batches())["offer"].fill_null("none")
    run.finish()

    arm = offers.cast(pl.Enum(list(COSTS))).to_physical().to_numpy().astype(np.intp)
    bought = np.random.default_rng(number).random(USERS) < _of_arm(chances, arm)
    outcomes.record(ledger, name, users["user_id"].to_list(), bought.astype(float).tolist())

    costs = np.array(list(COSTS.values()))
    gains = VALUE * (chances - chances[:, :1]) - costs
    best = solve(gains[:, 1:], costs[1:], BUDGET).offer + 1
    return Week(
        number,
        recipients=int(np.count_nonzero(arm)),
        spend=costs[arm].sum(),
        profit=_of_arm(gains, arm).sum(),
        best_profit=_of_arm(gains, best).sum(),
    )


def _of_arm(values: Floats, arm: Indices) -> Floats:
    return values[np.arange(len(arm)), arm]
