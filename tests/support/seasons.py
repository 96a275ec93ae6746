"""A first log and weekly campaigns whose truth is known, drawn without any model or ledger."""

import numpy as np
import polars as pl
from scipy.special import expit

from idum.tables.campaign_logs import DEFAULT_NAMES, OFFER, OUTCOME, USER, CampaignLog
from idum.tables.export_columns import DECIDED, chance_column
from idum_training.data.experiment import Experiment
from idum_training.data.roles import Roles

COSTS = {"c5": 5.0, "c10": 10.0}
ROLES = Roles(**DEFAULT_NAMES)
FEATURES = 8
WEEK = 7 * 86_400_000


def response(x, moved=False):
    """In log odds. About a fifth of the users respond, and after a move they are others."""
    first, second = (5, 6) if moved else (1, 2)
    return 1.3 * expit(2 * x[:, first] + x[:, second] - 2)


def buying(x, strength=1.0, moved=False, season=0.0):
    """[users, 1 + offers]. `season` moves the baseline: for all, or for each user."""
    baseline = -1.8 + 0.6 * x[:, 0] + 0.3 * x[:, 4] + season
    return expit(baseline[:, None] + strength * response(x, moved)[:, None] * [0, 0.8, 1.1])


def week(number, users, rng, world=buying):
    """Week 0 is a plain lottery. In later ones a rough model's best tenth get an offer, but for a
    hold-out; its next tenth have a small chance, and the rest have none. Users come back.
    """
    x = rng.normal(size=(users, FEATURES))
    chances = np.full((users, 2), 1 / 3)
    if number:
        score = x @ ([0.3, 2, 1, 0, 0, 0, 0, 0] + 0.3 * rng.normal(size=FEATURES))
        rank = score.argsort().argsort()[:, None] / users
        chances = np.where(rank > 0.9, [0.8, 0.1], np.where(rank > 0.8, 0.02, 0.0))
    arm = (rng.random((users, 1)) < chances[:, ::-1].cumsum(1)).sum(1)
    rows = pl.DataFrame(
        {
            USER: rng.permutation(2 * users)[:users].astype(str),
            **{f"x{j}": column for j, column in enumerate(x.T)},
            OFFER: pl.Series([None, *COSTS]).gather(arm),
            OUTCOME: 1.0 * (rng.random(users) < world(x)[np.arange(users), arm]),
            **dict(zip(map(chance_column, COSTS), chances.T, strict=True)),
        }
    ).with_columns(pl.from_epoch(pl.lit(WEEK * (2_800 + number)), "ms").alias(DECIDED))
    return CampaignLog(f"week {number}", rows, COSTS, "", "outcome", "binary")


def experiments(worlds, users, seed=0, first_users=10_000):
    """One for each world: the first log's, and then each week's."""
    rng = np.random.default_rng(seed)
    return [
        Experiment.of_campaign(week(number, users if number else first_users, rng, world), ROLES)
        for number, world in enumerate(worlds)
    ]
