"""Dates that age. A last visit matters by how long ago it was, so a model reads it as an age.

An age needs a moment. A user's `as_of` gives it. Without that it is today, unless the dates show
that they were taken at another time, as those of an old log or a back-test do.
"""

import math
import time
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from idum.arrays import Floats, Integers

FEWEST_DATES = 200
"""Fewer say nothing of when they were taken."""
FEWEST_DAYS = 10
LIFETIME_DAYS = 20 * 365
"""Dates that spread over so long are births, which do not run up to the log's end."""
RECENT_LOG_DAYS = 365
SLACK_DAYS = 7
QUANTILES = np.linspace(0, 1, 201)
FEWEST_QUANTILES = 10
MOST_DRIFT, MOST_DRIFT_AT_END = 0.08, 0.3
"""The largest Kolmogorov-Smirnov distance at which users still pass for a whole population.
It is wider for dates that end where the log's do, since no other moment has to be guessed."""


class Ageing(BaseModel):
    """What training saw of one column of dates. All are in days; moments count from 1970."""

    model_config = ConfigDict(frozen=True)

    end: float
    """The log's moment: its latest `as_of`, or else this column's latest date (see `_log_end`)."""
    ages: tuple[float, ...]
    """At each of `QUANTILES`, youngest first."""

    @classmethod
    def of(
        cls, dates: Floats, as_of: Floats | None = None, periods: Integers | None = None
    ) -> Self | None:
        """None for dates that do not age, or that are too few to tell."""
        known = ~np.isnan(dates)
        if known.sum() < FEWEST_DATES or len(np.unique(dates[known].round())) < FEWEST_DAYS:
            return None
        if np.ptp(np.quantile(dates[known], [0.05, 0.95])) > LIFETIME_DAYS:
            return None
        if as_of is None:
            end = _log_end(dates[known], None if periods is None else periods[known])
        else:
            end = float(np.nanmax(as_of))
        moments = end if as_of is None else np.nan_to_num(as_of[known], nan=end)
        ages = moments - dates[known]
        ages = ages[-ages <= _latest(-ages)]
        return cls(end=end, ages=tuple(np.quantile(ages, QUANTILES, method="nearest").round(3)))

    @property
    def median(self) -> float:
        return self.ages[len(self.ages) // 2]

    def today(self) -> float:
        """Midnight, where the log had dates with no time."""
        now = time.time() / 86_400
        return math.floor(now) if all(age.is_integer() for age in self.ages[:5]) else now

    def is_recent(self) -> bool:
        """The log ended so lately that users are taken for today's, unless they show otherwise."""
        return self.today() - self.end <= RECENT_LOG_DAYS

    def moment_of_many(self, dates: Floats) -> float | None:
        """When these dates were taken. None if the log is old and they do not show it.

        A moment fits if the ages that it gives are spread like training's, or like training's
        older part: users who were picked for having lapsed lack the young ages. The latest date
        is taken for the moment only where nothing suggests that they were so picked.
        """
        today = self.today()
        latest = _latest(dates)
        newest = latest + self.ages[0]
        noise = 1 / math.sqrt(len(dates))
        since_latest = np.sort(latest - dates[dates <= latest])
        recent = self.is_recent() or abs(today - newest) <= SLACK_DAYS

        def misfit(moment: float) -> float:
            youngest = moment - latest
            return _distance(since_latest + youngest, self._from(youngest))

        def fits(moment: float) -> bool:
            return moment >= newest - 1 and misfit(moment) <= 0.02 + 1.63 * noise

        if self.end - newest <= 1 and fits(self.end):
            return self.end
        if today - newest > SLACK_DAYS and fits(today):
            return today
        if not recent and fits(self.end):
            return self.end

        # The least age that the latest date can have, of those that fit about as well as any.
        misfits = {age: misfit(latest + age) for age in self.ages[::2]}
        most = MOST_DRIFT_AT_END if abs(self.end - newest) <= SLACK_DAYS else MOST_DRIFT + noise
        as_good = min(misfits.values()) + 0.015 + 0.7 * noise
        possible = [age for age, distance in misfits.items() if distance <= as_good]
        least = possible[0]
        if recent and possible[-1] >= self.median and today - newest > SLACK_DAYS:
            return today  # Ages that thin out at a steady rate look the same from any age on.
        if least <= self.ages[0] + SLACK_DAYS and misfits[least] <= most:
            return newest
        if recent:
            return today
        # Young ages are rare in a log of several weeks. One day's users lack that slow start.
        if self.ages[0] + SLACK_DAYS < least <= self._commonest() and misfits[least] <= 0.2:
            return float(np.median(dates)) + self.median
        return None

    def _commonest(self) -> float:
        """The youngest age that is about as common as any."""
        tenths = np.array(self.ages[::20])
        widths = np.diff(tenths)
        first = np.argmax(widths <= 1.2 * widths.min())
        return float(tenths[first + 1] if first else tenths[0])

    def _from(self, youngest: float) -> Floats:
        ages = np.array(self.ages)
        return ages[ages >= youngest - 1e-2]


def moment_of_few(ageing: Sequence[Ageing], lead: Ageing, dates: Floats) -> float:
    """Today; or the log's end, for dates ([users, columns]) of a log that is long past."""
    today = lead.today()
    if lead.is_recent():
        return today
    limits = [each.end - each.ages[0] + SLACK_DAYS for each in ageing]
    return today if (dates > limits).any() else lead.end


def _log_end(dates: Floats, periods: Integers | None) -> float:
    """Where the latest date advances from period to period, its mean: ages are then unbiased."""
    latest = _latest(dates)
    if periods is None:
        return latest
    groups = [dates[periods == p] for p in np.flatnonzero(np.bincount(periods) >= FEWEST_DATES)]
    if sum(map(len, groups)) < len(dates) / 2:
        return latest
    mean = np.average([_latest(group) for group in groups], weights=list(map(len, groups)))
    return latest if latest - mean < SLACK_DAYS else float(np.round(mean))


def _latest(dates: Floats) -> float:
    """Passing over a few that lie far beyond the rest, such as 9999-12-31."""
    middle, high = np.quantile(dates, [0.5, 0.95], method="lower")
    return float(dates[dates <= high + (high - middle) + 4 * SLACK_DAYS].max())


def _distance(ordered: Floats, quantiles: Floats) -> float:
    """Kolmogorov-Smirnov's, between a sample and a reference."""
    if len(quantiles) < FEWEST_QUANTILES:
        return 1.0
    # Just above each quantile, so that rounding does not part equal ages.
    points = quantiles + 1e-2
    ours = ordered.searchsorted(points) / len(ordered)
    return float(np.abs(ours - quantiles.searchsorted(points) / len(quantiles)).max())
