"""Play a policy through a season."""

import time
from typing import Protocol

import msgspec
import numpy as np

from benchmarks.season.worlds import Mailing, Season
from idum.arrays import Integers


class Policy(Protocol):
    def start(self, mailing: Mailing, arm: Integers, bought: Integers) -> None:
        """Learn from the first log, in which each arm was equally likely."""

    def assign(self, mailing: Mailing) -> Integers:
        """Each user's arm."""

    def learn(self, mailing: Mailing, arm: Integers, bought: Integers) -> None:
        """From the week that was just assigned."""


class WeekResult(msgspec.Struct):
    profit: float
    best_profit: float
    """That of a policy that knows the truth."""
    spend: int
    recipients: int
    learning_seconds: float
    """CPU time."""


def play(season: Season, policy: Policy) -> list[WeekResult]:
    if season.world != "cold":
        first = season.week(0)
        rng = np.random.default_rng([*season.seed, 0, 1])
        arm = rng.integers(len(first.mailing.arms), size=season.size.first_log)
        policy.start(first.mailing, arm, first.bought(arm))
    results = []
    for number in range(1, season.size.weeks + 1):
        week = season.week(number)
        arm = policy.assign(week.mailing)
        spend = int(week.mailing.costs[arm].sum())
        if spend > week.mailing.budget:
            raise ValueError(f"Week {number} spent {spend}, of {week.mailing.budget}.")
        started = time.process_time()
        policy.learn(week.mailing, arm, week.bought(arm))
        seconds = time.process_time() - started
        best = week.profit(week.best_arms)
        results.append(WeekResult(week.profit(arm), best, spend, int((arm > 0).sum()), seconds))
    return results


def share(weeks: list[WeekResult]) -> float:
    """Of the best possible profit."""
    return sum(week.profit for week in weeks) / sum(week.best_profit for week in weeks)
