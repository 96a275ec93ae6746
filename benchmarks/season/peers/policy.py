"""What makes a weekly policy of a peer's estimates: exploration, and our allocator."""

from functools import lru_cache
from typing import Protocol

import numpy as np
import polars as pl
from scipy.special import ndtri

from benchmarks.season.laws import LEVELS
from benchmarks.season.worlds import Mailing
from idum.arrays import Floats, Integers


class Learner(Protocol):
    def learn(self, features: Floats, arm: Integers, bought: Integers) -> None:
        """From one more week."""

    def uplift(self, features: Floats, offers: int) -> Floats:
        """[users, offers]"""


class PeerPolicy:
    """`explore` is the share of the budget that goes out at random.

    An offer that has never been made has an equal part of the budget too. A peer pays for no
    hold-out.
    """

    def __init__(self, learner: Learner, explore: float, seed: int) -> None:
        self.learner = learner
        self.explore = explore
        self.rng = np.random.default_rng(seed)
        self.offers_tried = 0

    def assign(self, mailing: Mailing) -> Integers:
        offers = len(mailing.offers)
        costs = mailing.costs[1:]
        counts = np.full(offers, self.explore * mailing.budget / costs.sum())
        if untried := offers - self.offers_tried:
            counts[-untried:] = mailing.budget * untried / offers / costs[-untried:].sum()
        explored = np.repeat(1 + np.arange(offers), counts.astype(int))
        order = self.rng.permutation(len(mailing.users))
        arm = np.zeros(len(order), int)
        arm[order[: len(explored)]] = explored
        if self.offers_tried:
            rest = order[len(explored) :]
            uplift = np.zeros((len(rest), offers))
            features = encoded(mailing)[rest]
            uplift[:, : self.offers_tried] = self.learner.uplift(features, self.offers_tried)
            arm[rest] = mailing.allocate(uplift, mailing.budget - int(mailing.costs[arm].sum()))
        return arm

    def learn(self, mailing: Mailing, arm: Integers, bought: Integers) -> None:
        self.learner.learn(encoded(mailing), arm, bought)
        self.offers_tried = len(mailing.offers)

    start = learn


@lru_cache(maxsize=12)
def encoded(mailing: Mailing) -> Floats:
    """Numbers as normal scores, which undoes their skew, and a column for each category's level."""
    users = mailing.users
    ranks = users.select(pl.col("^x.*$").rank()).to_numpy()
    levels = [
        pl.col(f"k{at}").eq(level).alias(f"{at}{level}")
        for at, count in enumerate(LEVELS)
        for level in "abcdefgh"[:count]
    ]
    return np.hstack([ndtri(ranks / (len(users) + 1)), users.select(levels).to_numpy()])
