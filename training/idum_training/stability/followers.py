"""Find the features that follow the response to an offer, more closely in some environments.

New users change how the features correlate, and a response that moves changes their slopes on the
effect. Only a follower changes both at once. So each feature is compared with the *index*, which is
the effect as the other features predict it together, and it fails in either of two ways:

- Its slope on the observed effect rises and falls with its correlation with the index, or with
  that and its own spread.
- Its correlation with the index moves, and the index already accounts for much of its slope. This
  finds echoes of the effect, and followers so alike that the slope of each one hardly moves.

Followers are each other's index, so they are tested together. The worst one goes, and the rest are
tested again without it, which clears the causes that had only moved against it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, chdtri, ndtr
from scipy.stats import false_discovery_control

from idum.arrays import Flags, Floats
from idum_training.stability.moments import TINY, Moments

ERROR_RATE = 0.05
"""The false discovery rate, by Benjamini and Hochberg: the more that fail, the less each needs."""
STRICT_RATE = 0.005
"""The rate for a correlation that moves without the slope, and for the first feature's link."""
REDUNDANT_SHARE = 0.25
"""A feature is redundant if the index accounts for this share of its slope."""


@dataclass(frozen=True)
class Evidence:
    """One round's tests. Each field is [features]."""

    suspect: Flags
    """Its correlation with the index has its slope's sign in each environment, like a follower."""
    tracks: Floats
    """The p-value that its slope, net of the index, moves with neither that nor its spread."""
    redundant: Floats
    """The p-value that the correlation is steady, scaled to `ERROR_RATE`; 1 if not redundant."""
    tracks_alone: Floats
    """The p-value that its plain slope does not move with the correlation."""
    movement: Floats
    """How far its correlation and its slope move, together."""


def followers(moments: Moments) -> list[int]:
    """The features that fail, the worst first. At least one feature is always left."""
    kept = np.ones(moments.link.shape[1], bool)
    linked = chdtrc(len(moments.rows), (moments.link**2 / moments.noise).sum(0)) < STRICT_RATE
    as_kin = np.ones(len(kept))
    found: list[int] = []
    while kept.sum() > 1:
        evidence = _evidence(moments, kept)
        own = np.where(evidence.suspect, np.minimum(evidence.tracks, evidence.redundant), 1)
        p_values = np.minimum(own, as_kin) * kept
        tested = evidence.suspect | (p_values < 1)
        fails = np.zeros(len(kept), bool)
        fails[tested] = false_discovery_control(p_values[tested]) <= ERROR_RATE
        fails &= kept & (linked | bool(found))
        if not fails.any():
            break
        worst = int(np.where(fails, evidence.movement, -1).argmax())
        found.append(worst)
        kept[worst] = False
        # The last of a group has no other follower left to move against, so it keeps this test.
        kin = fails & (evidence.redundant < ERROR_RATE)
        as_kin = np.where(kin & kin[worst], evidence.tracks_alone, 1)
    return found


def _evidence(moments: Moments, kept: Flags) -> Evidence:
    index = _index_weights(moments, kept)
    level, moves = _index_correlation(moments, index, kept)
    explained = (moments.gram * index).sum(2)
    link = moments.link.sum(0)
    plain_slope = _slope_deviations(moments, moments.link)
    net_slope = _slope_deviations(moments, moments.link - explained, moments.spread)
    with_spread = (moves + np.sign(link) * _spread_departures(moments)) / np.sqrt(2)
    steady = chdtrc(len(moves) - 1, (moves**2).sum(0))  # Cochran's Q.
    redundant = explained.sum(0) * link > REDUNDANT_SHARE * link**2
    return Evidence(
        suspect=_agreement(level, moments.link / np.sqrt(moments.noise)) < ERROR_RATE,
        tracks=np.minimum(_agreement(moves, net_slope), _agreement(with_spread, net_slope)),
        redundant=np.where(redundant, steady * ERROR_RATE / STRICT_RATE, 1),
        tracks_alone=_agreement(moves, plain_slope),
        movement=((moves + plain_slope) ** 2).sum(0),
    )


def _link_strength(moments: Moments) -> Floats:
    """[features]: the squared z-score of each one's plain slope on the effect, over all rows."""
    return moments.link.sum(0) ** 2 / moments.noise.sum(0)


def _index_weights(moments: Moments, kept: Flags) -> Floats:
    """[features, features]: row j is a ridge regression of the effects on the kept features but j.

    A feature's prior variance is its squared plain slope, less what noise might give.
    """
    gram = moments.gram.sum(0)
    signal = (_link_strength(moments) - chdtri(1, ERROR_RATE)).clip(0)
    prior = kept * np.sqrt(signal / (gram.diagonal() + TINY))
    inverse = np.linalg.inv(np.eye(len(gram)) + prior[:, None] * gram * prior)
    whole = inverse @ (prior * moments.link.sum(0))
    without = whole - inverse * (whole / inverse.diagonal())[:, None]
    return without * prior * (1 - np.eye(len(gram)))


def _index_correlation(moments: Moments, index: Floats, kept: Flags) -> tuple[Floats, Floats]:
    """z-scores [environments, features] of each feature's correlation with its index, and of that
    correlation's departure from its mean.

    Users change in ways that have nothing to do with the effect. So a departure is measured against
    how much the same features' correlations move with features that say little of the effect, as
    in genomic control (Devlin and Roeder, 1999).
    """
    rows = moments.rows
    covariance = index @ moments.correlation
    with_index = covariance / np.sqrt((covariance * index).sum(2, keepdims=True).clip(1e-30))
    own = with_index.diagonal(axis1=1, axis2=2)

    apart_from_index = _departures(moments.correlation - own[..., None] * with_index, rows)
    dispersion = (apart_from_index**2).sum(0) / (len(rows) - 1)
    controls = kept * (1 - np.eye(len(kept))) / (1 + _link_strength(moments))
    inflation = _row_means(dispersion, controls)
    variance = inflation * _row_means(inflation, index**2) * _row_means(moments.tails, index**2)
    return own * np.sqrt(rows)[:, None], _departures(own, rows) / np.sqrt(variance)


def _spread_departures(moments: Moments) -> Floats:
    """[environments, features]: z-scores of each one's variance, against how far others' move."""
    kurtosis = 3 * moments.tails.diagonal()
    departures = _departures(2 * np.log(moments.spread), moments.rows) / np.sqrt(kurtosis - 1)
    dispersion = (departures**2).sum(0) / (len(departures) - 1)
    controls = (1 - np.eye(len(dispersion))) / (1 + _link_strength(moments))
    return departures / np.sqrt(_row_means(dispersion, controls))


def _row_means(ratios: Floats, weights: Floats) -> Floats:
    """[features]: weighted means of ratios of variances, which are never taken to be below 1."""
    return ((ratios * weights).sum(1) / (weights.sum(1) + 1e-30)).clip(1)


def _departures(values: Floats, rows: Floats) -> Floats:
    """z-scores about their mean of values [environments, ...] whose variance is 1 / `rows`."""
    return ((values - np.average(values, 0, rows)).T * np.sqrt(rows)).T


def _slope_deviations(moments: Moments, link: Floats, unit: Floats | float = 1.0) -> Floats:
    """[environments, features]: z-scores of each environment's slope about the common one.

    The slope is on the standardised score times `unit`.
    """
    size = moments.gram.diagonal(axis1=1, axis2=2) * unit
    slope = (link * size / moments.noise).sum(0) / ((size**2 / moments.noise).sum(0) + TINY)
    return (link - slope * size) / np.sqrt(moments.noise)


def _agreement(first: Floats, second: Floats) -> Floats:
    """[features]: the p-value that two series of z-scores [environments, features] are unrelated.

    If either is only noise, their product over the other's length is standard normal. Dividing by
    the greater length covers both cases, however far the other series really moves.
    """
    length = np.maximum(np.linalg.norm(first, axis=0), np.linalg.norm(second, axis=0))
    return ndtr(-(first * second).sum(0) / (length + TINY))
