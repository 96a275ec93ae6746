"""An estimate of the outcomes that some offers added, and its intervals."""

import math
from collections.abc import Sequence
from typing import Self

import msgspec
from msgspec.structs import replace

from idum.metrics.intervals import NORMAL_95, Interval

FEWEST_USERS = 10
"""On each side of a comparison."""
FEWEST_BUYERS = 4
"""On both sides together."""


class Noise(msgspec.Struct, frozen=True):
    """The sampling error of one side's total outcome."""

    variance: float = 0.0
    skew: float = 0.0
    """How much the variance grows with the total. It is 1 for a count of rare events."""

    def reach(self, z: float, upwards: bool) -> float:
        """How far the true total may lie from the observed one, at the normal quantile `z`.

        A small group that missed the big spenders has a low total and a low variance at once, so
        the interval leans the way of the skew, by the Cornish-Fisher term of a t statistic.
        """
        lean = self.skew * (2 * z * z + 1) / 6
        spread = z * math.sqrt(self.variance + (self.skew * z / 3) ** 2)
        return max(0.0, spread + (lean if upwards else -lean))


class Gain(msgspec.Struct, frozen=True):
    """The recipients' total outcome, less what their controls say it would have been."""

    estimate: float = 0.0
    recipients: float = 0.0
    controls: float = 0.0
    """As many controls of equal weight would be as precise as the weighted ones (Kish)."""
    buyers: float = 0.0
    """Among both."""
    treated: Noise = Noise()
    untreated: Noise = Noise()

    @classmethod
    def total(cls, gains: Sequence[Gain]) -> Self:
        """Of independent gains."""
        recipients = sum(gain.recipients for gain in gains)
        shares = [gain.recipients / (recipients or 1) for gain in gains]

        def noise(parts: list[Noise]) -> Noise:
            skew = sum(share * part.skew for share, part in zip(shares, parts, strict=True))
            return Noise(sum(part.variance for part in parts), skew)

        return cls(
            sum(gain.estimate for gain in gains),
            recipients,
            sum(gain.controls for gain in gains),
            sum(gain.buyers for gain in gains),
            noise([gain.treated for gain in gains]),
            noise([gain.untreated for gain in gains]),
        )

    def negated(self) -> Gain:
        """Subtracted from 0, so that no effect is not written as -0."""
        treated, untreated = (Noise(n.variance, -n.skew) for n in (self.treated, self.untreated))
        return replace(self, estimate=0 - self.estimate, treated=treated, untreated=untreated)

    @property
    def is_measured(self) -> bool:
        """There are enough users and buyers to show their own spread."""
        return min(self.recipients, self.controls) >= FEWEST_USERS and self.buyers >= FEWEST_BUYERS

    def interval(self, z: float = NORMAL_95) -> Interval:
        """For one look. The two sides' reaches are squared and added, as in Newcombe's interval."""
        down = math.hypot(self.treated.reach(z, False), self.untreated.reach(z, True))
        up = math.hypot(self.treated.reach(z, True), self.untreated.reach(z, False))
        return Interval(estimate=self.estimate, low=self.estimate - down, high=self.estimate + up)

    def sequence(self, miss: float = 0.05) -> Interval:
        """For any number of looks: the chance that it ever misses is at most about `miss`.

        This is Robbins' normal mixture boundary. Its clock is the number of buyers that the
        comparison is worth, which grows both as users are decided and as their outcomes come in.
        The quantile is least, 3.04, at eight such buyers, and is 3.6 at a thousand.
        """
        users = self.recipients + self.controls
        if not self.buyers * self.recipients * self.controls:
            return self.interval()
        clock = self.buyers * self.recipients * self.controls / users**2
        return self.interval(math.sqrt((1 + 1 / clock) * math.log((1 + clock) / miss**2)))
