"""The forecast of what coupons that are charged on redemption will cost, and its safety margin.

A campaign keeps a few totals of what it has issued and what was redeemed. `redemption_curves`
turns them into the forecast. Money is in millionths.
"""

import math
from collections.abc import Mapping

import msgspec
import numpy as np

from idum.arrays import Floats
from idum_service.campaigns.redemption_curves import AGES, Experience, project

REFUSED_SHARE = 0.007
"""The margin lets checkout be refused about this share of a budget, on average."""
REVIEW_SECONDS = 1.0
REVIEW_GROWTH = 0.02
"""The forecast is made again after so long, or when this share more has been issued."""
COHORT_SHARE, WIDEST_COHORT = 0.25, 1 / 32
"""Coupons are kept together if their ages differ by less than the first share of the younger's,
and by less than the second share of their life."""
PRIOR_DISCOUNTS = 3
"""A guess at the typical discount counts as so many real ones."""
PRIOR_REDEMPTION_RATE = 0.15


class Coupons(msgspec.Struct, omit_defaults=True):
    """One offer's coupons. Their expected costs are the model's, with no correction."""

    error: float
    """The relative standard error that those costs are said to have."""
    cap: int | None
    count: int = 0
    issued: float = 0.0
    """The expected cost of them all."""
    cohorts: list[tuple[float, float]] = []
    """When those that may still be valid were issued, oldest first, and their expected cost."""
    granted: list[int] = []
    """What checkout was granted, by the coupon's age."""
    squares: float = 0.0
    """The sum of those discounts' squares."""
    paid: int = 0
    """What checkout was granted or outcomes have reported."""
    reported: tuple[float, int] = (0.0, 0)
    """The expected and the real cost of those whose costs have all been reported."""
    correction: float = 1.0
    """Real cost over expected cost, as far as it is known."""

    @property
    def size(self) -> float:
        """The typical discount: the mean square over the mean."""
        guess = self.issued / (self.count or 1) / PRIOR_REDEMPTION_RATE
        guess = max(1.0, min(guess, self.cap or math.inf))
        total = sum(self.granted) + PRIOR_DISCOUNTS * guess
        return (self.squares + PRIOR_DISCOUNTS * guess**2) / total

    def exposed(self, now: float, life: float) -> Floats:
        """[age bins]: the expected cost of the coupons that have lived through each bin."""
        dates, costs = np.array(self.cohorts).reshape(-1, 2).T
        lived = ((now - dates[:, None]) / life - AGES[:-1]) / np.diff(AGES)
        return self.issued - costs @ (1 - lived.clip(0, 1))

    def tidy(self, now: float, life: float, agreed: float) -> None:
        """Drop the cohorts that had expired by the time `agreed`, and join those of one age."""
        kept: list[tuple[float, float]] = []
        for date, cost in self.cohorts:
            if kept and abs(date - kept[-1][0]) < min(
                COHORT_SHARE * (now - date), WIDEST_COHORT * life
            ):
                earlier, more = kept[-1]
                kept[-1] = earlier + (date - earlier) * cost / (cost + more), cost + more
            elif agreed < date + life:
                kept.append((date, cost))
        self.cohorts = kept


class Liability(msgspec.Struct, omit_defaults=True):
    """It is empty for a campaign with no offer that is charged on redemption."""

    coupons: dict[str, Coupons] = {}
    to_pay: float = 0.0
    """The forecast."""
    error: float = 0.0
    """Its relative standard error, apart from the luck of who redeems."""
    new_error: float = 0.0
    """The same for coupons that are issued next."""
    size: float = 0.0
    """The typical discount."""
    reviewed: float = 0.0
    issued_since: float = 0.0
    earlier: list[list[float]] = []
    """The `timing` of an earlier campaign whose coupons were valid for as long."""

    def expect(self, priors: Mapping[str, Coupons]) -> None:
        """For other offers or another model. What has been issued is kept."""
        issued = {name: coupons for name, coupons in self.coupons.items() if coupons.count}
        self.coupons = {**priors, **issued}
        self.reviewed = 0.0

    @property
    def checkout_asks(self) -> bool:
        """Until it does, no news is not good news: time alone frees no money."""
        return any(each.granted for each in self.coupons.values())

    def issue(self, offer: str, expected: float, date: float) -> float:
        """Add a coupon whose cost is `expected` with no correction. Returns it corrected."""
        coupons = self.coupons[offer]
        coupons.count += 1
        if expected:
            coupons.issued += expected
            same = coupons.cohorts and coupons.cohorts[-1][0] == date
            coupons.cohorts.append((date, expected + (coupons.cohorts.pop()[1] if same else 0)))
        corrected = expected * coupons.correction
        self.to_pay += corrected
        self.issued_since += corrected
        return corrected

    def grant(self, offer: str, discount: int, age: float) -> None:
        """`age` is a share of the coupon's life. A negative discount is a cancellation."""
        coupons = self.coupons[offer]
        granted = coupons.granted = coupons.granted or [0] * (len(AGES) - 1)
        index = int(AGES[1:-1].searchsorted(age))
        granted[index] = max(0, granted[index] + discount)
        coupons.squares = max(0.0, coupons.squares + discount * abs(discount))

    def pay(self, offer: str, amount: int) -> None:
        self.coupons[offer].paid += amount
        self.reviewed = 0.0

    def take_reports(self, closed_until: float) -> None:
        """The costs of the coupons issued up to that time have all been reported."""
        for coupons in self.coupons.values():
            still_open = sum(cost for date, cost in coupons.cohorts if date > closed_until)
            coupons.reported = (coupons.issued - still_open, coupons.paid)
        self.reviewed = 0.0

    def timing(self, now: float, life: float) -> list[list[float]]:
        """By age, in typical discounts: what was redeemed, and what was exposed."""
        every = [each for each in self.coupons.values() if each.granted]
        parts = [np.array([each.granted, each.exposed(now, life)]) / each.size for each in every]
        return np.sum(parts, 0).round(3).tolist() if parts else []

    def is_stale(self, now: float, life: float) -> bool:
        waited = abs(now - self.reviewed) >= min(REVIEW_SECONDS, life / 100)
        return waited or self.issued_since > REVIEW_GROWTH * self.to_pay

    def review(self, now: float, life: float, agreed: float) -> None:
        """Make the forecast again. Two calls' clocks have `agreed` that it is that late."""
        every = list(self.coupons.values())
        for coupons in every:
            coupons.tidy(now, life, min(now, agreed))
        size = np.array([coupons.size for coupons in every])
        bins = len(AGES) - 1
        timed = self.checkout_asks
        if timed:
            counted = np.array([each.granted or [0] * bins for each in every], float)
            exposed = np.array([each.exposed(now, life) for each in every])
        else:
            expected, real = np.array([each.reported for each in every]).T
            counted = np.outer(real, np.full(bins, 1 / bins))
            exposed = np.outer(expected, np.ones(bins))
        issued = np.array([each.issued for each in every])
        errors = np.array([each.error for each in every])
        seen = Experience(
            counted / size[:, None], exposed / size[:, None], issued / size, errors, size
        )
        projection = project(seen, timed, np.array(self.earlier) if self.earlier else None)

        to_pay = projection.to_pay
        corrections = projection.correction
        if not timed:  # What has been reported of the rest is a part of their forecast.
            paid = np.array([each.paid for each in every])
            to_pay = (to_pay - (paid - counted.sum(1))).clip(0)
            corrections = np.maximum(corrections, paid / (issued + PRIOR_DISCOUNTS * size))
        for coupons, correction in zip(every, corrections.tolist(), strict=True):
            coupons.correction = correction
        self.to_pay = float(to_pay.sum())
        self.error = min(1.0, projection.error / (self.to_pay or 1))
        self.new_error = projection.correction_error
        self.size = float(np.average(size, weights=issued + 1e-9))
        self.reviewed = now
        self.issued_since = 0.0

    def margin(self, budget: int, to_pay: float, more: float = 0.0) -> float:
        """For a budget's part of the forecast, and `more` coupons that are yet to be issued."""
        error = self.error * to_pay + self.new_error * more
        spread = math.sqrt(error**2 + self.size * (to_pay + more))
        return spread and spread * safety_factor(REFUSED_SHARE * max(budget, 1) / spread)

    def left(self, budget: int, free: int, to_pay: float) -> int:
        """What the forecast and its margin leave of a budget's `free` money."""
        return max(0, free - round(to_pay + self.margin(budget, to_pay)))

    def room(self, budget: int, free: int, to_pay: float) -> int:
        """Less than what is `left`, since new coupons need a margin too."""
        left = self.left(budget, free, to_pay)
        if not (self.coupons and left):
            return left
        beside = free - to_pay - left
        more = float(left)
        for _ in range(4):
            more *= left / max(more, more + self.margin(budget, to_pay, more) - beside)
        return max(0, int(min(more, free - to_pay - self.margin(budget, to_pay, more))))


def safety_factor(shortfall: float) -> float:
    """How far above its mean a normal demand leaves that mean shortfall, in standard deviations.

    It is a line in the logarithm: within 0.2 of the exact factor from 0.3 to 2, and never below 0.
    """
    return max(0.0, 0.52 * math.log(0.56 / shortfall))
