"""The estimator: recipients, against the users like them who got nothing by lot.

It is the doubly robust estimate of the effect on the treated. Each outcome is first lessened by
what the user's baseline predicts of it, which takes out noise and adds no bias. The recipients'
total is then set against that of the controls, weighted as `Sums` describes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from idum.arrays import Floats
from idum_service.campaigns.reporting.gain import Gain, Noise
from idum_service.campaigns.reporting.sums import ALL, Sums, Totals

ROUNDING = 1e-9
STEEPEST = 2.0
"""Of outcome against baseline. It is 1 for a true baseline, and a few users can give any slope."""


class Residuals(NamedTuple):
    """Weighted sums of 1, of e and of its square, where e is an outcome less its prediction."""

    users: float
    total: float
    squares: float

    @property
    def mean(self) -> float:
        return self.total / self.users if self.users else 0.0

    def squares_about(self, centre: float) -> float:
        return max(0.0, self.squares - 2 * centre * self.total + self.users * centre**2)


class _Spread(NamedTuple):
    """Of one user's outcome, among recipients and controls together."""

    mean: float
    variance: float
    skew: float

    def variance_of(self, side: Totals, own: float, users: float) -> float:
        """One side's `own` variance is too low if only the other met big spenders."""
        above = side.y / side.users - self.mean
        implied = self.variance + self.skew * above - above**2
        return max(own, implied) * users / (users - 3)  # As wide as Student's t.


def compare(parts: Sequence[Sums], offers: int = ALL, lower_is_better: bool = False) -> Gain:
    """What one set of offers added. The gains of the single offers add up to that of `ALL`.

    Each of the `parts` has its own line from baseline to outcome, since in one the outcomes may
    all be in, and in another only half of them.
    """
    treated = Totals.of(part.recipients[offers] for part in parts)
    if not treated.users:
        return Gain()
    lines = [_line(Totals.of([part.unoffered])) for part in parts]
    recipients = _residuals([part.recipients[offers] for part in parts], lines)
    controls = _residuals([part.controls[0, offers] for part in parts], lines)
    all_controls = _residuals([part.controls[0, ALL] for part in parts], lines)
    # The weights are scaled to add up to the number of recipients, over all offers.
    scale = Totals.of(part.recipients[ALL] for part in parts).users / (all_controls.users or 1)
    centre = all_controls.mean
    expected = treated.users * centre + scale * (controls.total - controls.users * centre)

    once, twice, thrice = (
        Totals.of(part.controls[power, offers] for part in parts) for power in range(3)
    )
    to_even = once.users / twice.users if twice.users else 0.0
    pooled = Totals.of([np.array(treated), to_even * np.array(once)])
    estimate = recipients.total - expected
    if abs(estimate) < ROUNDING * abs(treated.y):  # With no noise either, that would be a verdict.
        estimate = 0.0
    gain = Gain(estimate, treated.users, to_even * once.users, pooled.buyers)
    if gain.is_measured:
        twice_weighted = _residuals([part.controls[1, offers] for part in parts], lines)
        within = recipients.squares_about(recipients.mean)
        squares = within + to_even * controls.squares_about(controls.mean)
        apart = treated.y / treated.users - once.y / once.users
        squares += apart**2 * gain.recipients * gain.controls / pooled.users
        spread = _Spread(pooled.y / pooled.users, squares / pooled.users, _skew(pooled))
        # How many of the controls stand for these offers is a matter of luck too.
        own = within / treated.users + (controls.mean - centre) ** 2
        of_recipient = spread.variance_of(treated, own, gain.recipients)
        own = twice_weighted.squares_about(centre) / twice.users
        of_control = spread.variance_of(once, own, gain.controls)
        leverage = scale * thrice.users / twice.users
        gain = replace(
            gain,
            treated=Noise(treated.users * of_recipient, spread.skew),
            untreated=Noise(scale**2 * twice.users * of_control, leverage * spread.skew),
        )
    else:
        gain = _with_borrowed_noise(gain, pooled, Totals.of(part.unoffered for part in parts))
    return gain.negated() if lower_is_better else gain


def _with_borrowed_noise(gain: Gain, compared: Totals, unoffered: Totals) -> Gain:
    """So few cannot show their own spread. It is taken to be no less than everyone's."""
    everyone = Totals.of(map(np.array, (compared, unoffered)))
    variance = max(_variance(compared), _variance(everyone))
    skew = _skew(everyone)
    weight = gain.recipients / max(gain.controls, 1)
    return replace(
        gain,
        treated=Noise(gain.recipients * variance, skew),
        untreated=Noise(gain.recipients * weight * variance, weight * skew),
    )


def _variance(users: Totals) -> float:
    return max(0.0, users.yy / users.users - (users.y / users.users) ** 2)


def _line(users: Totals) -> tuple[float, float]:
    """The intercept and slope of outcome against baseline, by least squares."""
    if not users.users:
        return 0.0, 0.0
    spread = users.bb - users.b**2 / users.users
    together = users.yb - users.y * users.b / users.users
    slope = min(max(together / spread, 0.0), STEEPEST) if spread > 1e-6 * users.bb else 0.0
    return (users.y - slope * users.b) / users.users, slope


def _residuals(parts: Sequence[Floats], lines: Sequence[tuple[float, float]]) -> Residuals:
    sums = Totals(*np.transpose(parts))
    intercept, slope = np.transpose(lines)
    total = sums.y - slope * sums.b
    squares = sums.yy - 2 * slope * sums.yb + slope**2 * sums.bb
    squares += intercept * (intercept * sums.users - 2 * total)
    total -= intercept * sums.users
    return Residuals(*np.sum([sums.users, total, squares], 1).tolist())


def _skew(users: Totals) -> float:
    """The outcome's third central moment over its variance: how the variance grows with the mean.

    One big spender can make that any size. So it is kept to what it would be if a higher mean
    meant more buyers, each spending as before.
    """
    mean = users.y / users.users
    variance = _variance(users)
    if variance <= 1e-9 * mean**2:
        return 0.0
    skew = (users.yyy / users.users - 3 * mean * variance - mean**3) / variance
    most = abs(variance / mean - mean) if mean else abs(skew)
    return min(max(skew, -most), most)
