"""Logs whose offers were given out in different ways, to check intervals and verdicts on.

In each log an offer has the same effect on everyone, which in every other log is none. So the
average effect is known whichever rows judge it, and a verdict of `target` is always false.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit

from idum.tables import Table
from idum_training.data.log import read_log
from idum_training.data.roles import Roles
from idum_training.models.registry import settings_for
from idum_training.prepared_log import PreparedLog

DESIGNS = ("randomised", "targeted", "eligible", "period", "clustered", "repeated")
ROWS = 8_000
FEATURES = 6
STORES = 40
ROWS_OF_A_USER = 4


@dataclass(frozen=True)
class Case:
    log: pl.DataFrame
    roles: Roles
    effect: float

    def prepared(self) -> PreparedLog:
        return PreparedLog(read_log(Table(self.log), self.roles), 0, "cpu")


def draw(design: str, seed: int, rows: int = ROWS) -> Case:
    rng = np.random.default_rng([seed, DESIGNS.index(design)])
    effect = 0.05 * (seed % 2)
    x = rng.normal(size=(rows, FEATURES))
    columns = {}
    roles = {}
    hidden = np.zeros(rows)
    offered = rng.random(rows) < rng.uniform(0.3, 0.8)
    arm = np.full(rows, "coupon")
    if design == "targeted":
        appeal = x[:, :3] @ rng.uniform(0.2, 0.7, 3) + 0.5 * (x[:, 3] > 0.5)
        offered = rng.random(rows) < expit(appeal - 0.5)
        roles = {"randomised": False}
    elif design == "eligible":  # A rule picks users, and a lottery holds some of them out.
        offered = (x[:, 0] > rng.uniform(-0.5, 0.5)) & (rng.random(rows) < 0.8)
        roles = {"randomised": False}
    elif design == "period":
        late = rng.random(rows) < 0.25
        hidden = rng.normal(0, 0.6) * late
        arm = np.where(late, "new", "old")
        columns = {"week": 1 + late}
        roles = {"environment": "week"}
    elif design == "clustered":
        store = rng.choice(STORES, rows, p=rng.dirichlet(np.full(STORES, 5)))
        hidden = rng.normal(0, 0.5, STORES)[store]
        x[:, -1] = rng.normal(size=STORES)[store]
        offered = (rng.permutation(STORES) % 2 == 1)[store]
        columns = {"store": store}
        roles = {"cluster": "store"}
    elif design == "repeated":
        user = rng.integers(rows // ROWS_OF_A_USER, size=rows)
        x = x[user]
        offered = offered[user]
        hidden = rng.normal(0, 1.2, rows)[user]
        columns = {"user": user}
        roles = {"id": "user"}
    level = x[:, :3] @ rng.uniform(0.2, 0.6, 3) + 0.4 * np.abs(x[:, 3]) + hidden - 1.5
    bought = rng.random(rows) < 0.9 * expit(level) + effect * offered
    log = pl.DataFrame(x, [f"x{j}" for j in range(FEATURES)]).hstack(
        pl.DataFrame({**columns, "offer": np.where(offered, arm, "none"), "bought": bought})
    )
    return Case(log, Roles("offer", "bought", "none", **roles), effect)


def judge(design: str, seed: int, rows: int = ROWS) -> dict[str, np.ndarray]:
    """What the default model concludes."""
    case = draw(design, seed, rows)
    summary = case.prepared().fit("idum", settings_for("idum")).assessment.summary()
    intervals = [arm["average_effect"] for arm in summary["arms"].values()]
    return {
        "covered": np.array([each["low"] <= case.effect <= each["high"] for each in intervals]),
        "reach": np.array([(each["high"] - each["low"]) / 2 for each in intervals]),
        "verdict": np.array(summary["verdict"]),
        "effect": np.array(case.effect),
    }
