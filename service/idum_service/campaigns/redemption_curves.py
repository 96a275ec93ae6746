"""What coupons that are still out will cost, from the redemptions so far.

It is the insurer's problem of claims that are incurred but not reported. Two things are unknown:
how far off the expected costs are, and how long customers take to redeem. Few redemptions so far
may mean cheap coupons or slow customers. So many possible curves of the delay are weighed by how
well each explains the ages at which coupons were redeemed. Given a curve, the correction of an
offer's costs has a gamma posterior.
"""

from functools import cache
from math import lgamma
from typing import NamedTuple

import numpy as np

from idum.arrays import Floats

AGES = np.array([0, *2.0 ** np.arange(-20, -3), *np.arange(1, 9) / 8])
"""The edges of the bins of a coupon's age, as shares of its life. A week's first is 0.6 s."""
CURVES = 1_000
TELLING_REDEMPTIONS = 200
"""No curve is quite right, so timing counts as the evidence of at most so many redemptions."""
EARLIER_REDEMPTIONS = 60
"""The same for an earlier campaign, whose customers may have been in another mood."""
ROUGHNESS = 30
"""At any one age, the curves count as so many redemptions."""
FAR_OFF, FAR_OFF_ERROR = 0.15, 0.8
"""The prior chance that an offer's expected costs are far off, and their relative error then."""


class Experience(NamedTuple):
    """Of each offer. Money is counted in its typical discounts, so that it is about Poisson."""

    redeemed: Floats
    """[offers, age bins], like the next."""
    exposed: Floats
    """The expected cost of the coupons that have lived through the bin."""
    issued: Floats
    """[offers]: the expected cost of all of them."""
    error: Floats
    """[offers]: the relative standard error that the expected costs are said to have."""
    size: Floats
    """[offers]: the typical discount, in money."""


class Projection(NamedTuple):
    to_pay: Floats
    """[offers]: the money still to be redeemed."""
    error: float
    """The standard deviation of its sum, apart from the luck of who redeems."""
    correction: Floats
    """[offers]: real cost over expected cost."""
    correction_error: float
    """The relative error of the corrections, as they are weighted by the money issued."""


def project(seen: Experience, timed: bool, earlier: Floats | None = None) -> Projection:
    """Unless the redemptions are `timed`, their ages say nothing.

    `earlier` is [2, age bins]: what an earlier campaign had redeemed and exposed.
    """
    curves, log_curves = _curves()
    redeemed = seen.redeemed.sum(1)[:, None]
    due = seen.exposed @ curves.T
    to_come = (seen.issued[:, None] - due).clip(0) * seen.size[:, None]

    near_shape = seen.error[:, None] ** -2.0
    near = np.log(1 - FAR_OFF) + _evidence(near_shape, redeemed, due)
    far = np.log(FAR_OFF) + _evidence(np.full_like(near_shape, FAR_OFF_ERROR**-2), redeemed, due)
    shape = np.where(far > near, FAR_OFF_ERROR**-2, near_shape)
    corrections = (shape + redeemed) / (shape + due)
    errors = (shape + redeemed) ** -0.5

    # The likelihood is that of the totals, times that of their split by age, which is tempered.
    totals = redeemed * np.log(due + 1e-12)
    fit = (np.maximum(near, far) + totals).sum(0)
    if timed:
        timing = log_curves @ seen.redeemed.sum(0) - totals.sum(0)
        fit += timing * TELLING_REDEMPTIONS / (TELLING_REDEMPTIONS + redeemed.sum())
    if earlier is not None:
        count = earlier[0].sum()
        timing = log_curves @ earlier[0] - count * np.log(curves @ earlier[1] + 1e-12)
        fit += timing * EARLIER_REDEMPTIONS / (EARLIER_REDEMPTIONS + count)
    weights = np.exp(fit - fit.max())
    weights /= weights.sum()

    # Where many have been redeemed at an age, they count for more than the curves do.
    rates = (corrections * weights) @ curves
    fitted = (rates * seen.exposed).sum(0)
    rates *= (ROUGHNESS + seen.redeemed.sum(0)) / (ROUGHNESS + fitted) if timed else 1.0
    forecast = (rates * (seen.issued[:, None] - seen.exposed).clip(0)).sum(1) * seen.size

    to_pay = corrections * to_come
    whole = to_pay.sum(0)
    variance = ((whole - whole @ weights) ** 2 + (to_pay * errors).sum(0) ** 2) @ weights
    correction = corrections @ weights
    apart = corrections / correction[:, None] - 1
    correction_errors = np.sqrt((apart**2 + errors**2) @ weights)
    shares = seen.issued * seen.size * correction + 1e-9
    return Projection(
        forecast,
        float(np.sqrt(variance)),
        correction,
        float(correction_errors @ shares / shares.sum()),
    )


def _evidence(shape: Floats, redeemed: Floats, due: Floats) -> Floats:
    """[offers, curves]: the negative binomial's log likelihood, less what no prior changes."""
    gammas = [[lgamma(a + n) - lgamma(a)] for a, n in zip(shape.flat, redeemed.flat, strict=True)]
    return np.array(gammas) + shape * np.log(shape) - (shape + redeemed) * np.log(shape + due)


@cache
def _curves() -> tuple[Floats, Floats]:
    """[curves, age bins]: the share of all discounts that is redeemed in each bin; and its log.

    The delay is Weibull: of days, as for a mail, or of moments, as for a coupon shown in the shop.
    Some curves have both kinds, some start late, and some have a rush before expiry.
    """
    rng = np.random.default_rng(0)

    def between(low: float, high: float) -> Floats:
        return np.exp(rng.uniform(np.log(low), np.log(high), (CURVES, 1)))

    def sometimes(chance: float, most: float) -> Floats:
        return rng.uniform(0, most, (CURVES, 1)) * (rng.random((CURVES, 1)) < chance)

    def weibull(scale: Floats, start: Floats | float = 0.0) -> Floats:
        shares = np.diff(-np.exp(-(((AGES - start).clip(0) / scale) ** between(0.6, 2.5))))
        return shares / shares.sum(1, keepdims=True)

    only_quick = rng.random((CURVES, 1)) < 0.3
    quick = np.where(only_quick, 1.0, sometimes(0.3, 0.6))
    moments = np.where(only_quick, between(AGES[1] / 4, 1 / 100), between(1 / 3_000, 1 / 100))
    slow = weibull(between(1 / 30, 3), sometimes(0.25, 0.4))
    curves = quick * weibull(moments) + (1 - quick) * slow
    rush = sometimes(0.2, 0.3) * ~only_quick
    curves = (1 - rush) * curves + rush * np.diff(AGES ** between(3, 30))
    curves = 0.995 * curves + 0.005 / curves.shape[1]  # A stray redemption rules out no curve.
    return curves, np.log(curves)
