"""Small logs, and short cuts to what training makes of them."""

import numpy as np
import polars as pl

from idum.tables import Table
from idum_training import simulate
from idum_training.data.log import read_log
from idum_training.data.roles import Roles
from idum_training.models.registry import settings_for
from idum_training.prepared_log import PreparedLog

SHOP = {"treatment": "coupon", "control": "none", "outcome": "bought", "id": "user_id"}
SHOP_FLAGS = [part for flag, name in SHOP.items() for part in (f"--{flag}", name)]
QUICK = {"rounds": 5}
LINEAR = {"model": "gbr", "settings": {"global_balance": False}}
"""The cheapest model, for tests of what is the same whichever model is fitted."""
QUICK_FLAGS = ["--model=tarnet", "--set=rounds=5"]


def shop_users(users, draw=1):
    return simulate("shop", users, draw=draw).log.drop("week", "coupon", "bought")


def as_requested(frame):
    return [{"id": row.pop("user_id"), "features": row} for row in frame.to_dicts()]


def experiment(rows=2_000, seed=0, effect=0.3):
    """A randomised log in which the offer `t` raises `y` only where `a` is positive."""
    rng = np.random.default_rng(seed)
    a = rng.normal(size=rows)
    b = rng.normal(size=rows)
    t = rng.integers(2, size=rows)
    y = rng.random(rows) < 0.2 + 0.1 * (b > 0) + effect * t * (a > 0)
    return pl.DataFrame({"a": a, "b": b, "t": t, "y": y.astype(int)})


def log_of(frame, treatment="t", outcome="y", **roles):
    return read_log(Table(frame), Roles(treatment, outcome, **roles))


def prepare(frame, **roles):
    return PreparedLog(log_of(frame, **roles), 0, "cpu")


def fitted(frame, model="idum", settings=QUICK, **roles):
    return prepare(frame, **roles).fit(model, settings_for(model, settings))
