"""How many users to hold out, for the final readout to show a gain four times in five."""

import math
from bisect import bisect_left

import numpy as np

from idum.arrays import Floats
from idum.bundle.manifest import Manifest
from idum_service.campaigns.reporting.gain import FEWEST_USERS, Gain, Noise
from idum_service.campaigns.reporting.readout import FEWEST_BUYERS, FEWEST_BUYERS_OF_AMOUNTS

POWER_80 = 0.841621
NOT_TOO_FEW = 2
"""So many times the least that a readout takes is seldom missed by chance."""


def holdout_needed(
    manifest: Manifest, baseline: Floats, chance: Floats, audience: int, uplift: float
) -> int | None:
    """None if half of the audience would not do.

    The rows of `baseline` and `chance` stand for the audience. `chance` is that of any offer,
    outside the hold-out, and `uplift` is the mean for each offer made.
    """
    if uplift <= 0 or not chance.any():
        return None
    change = -uplift if manifest.lower_is_better else uplift
    is_binary = manifest.outcome_kind == "binary"
    mean = float(baseline.mean())
    spread = manifest.validation["outcome_spread"]
    # An amount's variance is taken to grow with its mean, as if only the number of buyers differed.
    size = spread**2 / mean if mean > 0 else 0.0
    if is_binary:
        rates = np.clip([baseline, baseline + change], 0, 1)
        untreated, treated = rates * (1 - rates)
        skew = 1 - 2 * float(np.average(baseline, weights=chance))
    else:
        untreated, treated = spread**2 + size * (
            np.maximum([baseline, baseline + change], 0) - mean
        )
        skew = max(0.0, size - mean)
    skew *= -1 if manifest.lower_is_better else 1
    buyer_share = mean**2 / (mean**2 + spread**2 or 1)
    fewest_buyers = FEWEST_BUYERS if is_binary else FEWEST_BUYERS_OF_AMOUNTS

    def is_enough(held: int) -> bool:
        offered = chance * (1 - held / audience)
        weight = offered / (1 - offered)
        each_row = audience / len(chance)
        recipients = each_row * offered.sum()
        squares = each_row * float(offered @ weight)
        leverage = each_row * float(offered @ weight**2) / squares
        gain = Gain(
            estimate=recipients * uplift,
            treated=Noise(each_row * float(offered @ treated), skew),
            untreated=Noise(each_row * float((offered * weight) @ untreated), skew * leverage),
        )
        # Many light controls do not make up for having few of the heavy ones.
        controls = squares / leverage**2
        error = math.sqrt(gain.treated.variance + gain.untreated.variance)
        return (
            gain.interval()["low"] >= POWER_80 * error
            and controls >= NOT_TOO_FEW * FEWEST_USERS
            and max(held, controls) * buyer_share >= NOT_TOO_FEW * fewest_buyers
        )

    sizes = range(1, audience // 2 + 1)
    least = bisect_left(sizes, True, key=is_enough)
    return sizes[least] if least < len(sizes) else None
