"""Test each column's link to one arm's effect."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, ndtr

from idum_training.log import Floats
from idum_training.screen.sample import Sample, additive, moves, pooled
from idum_training.screen.suspects import CORRELATION_MOVE

SLOPE_MOVE = {True: 0.2, False: 0.7}
"""How far a slope must move, as a share of its size, in a suspect and in any other feature."""
TREND_MOVE = 0.1
OWN_SHARE, OWN_SCORE = 0.5, 3.0
"""An echo stays if this much of its link, this many standard errors, is its own."""
CURVED_ALARM = 0.02
"""A curved link gives other slopes on other users. The slopes must move beyond that too."""
LENIENT, LENIENT_CURVED = 0.1, 0.3
"""Followers come in families, so once one is proved, less is asked of the other suspects."""


def unstable_columns(sample: Sample, suspect: NDArray[np.bool_], alarm: float) -> dict[int, str]:
    z = np.column_stack([sample.centred(column) for column in sample.z.T])
    effects = sample.centred(sample.effects)
    explained = additive(sample, sample.z[:, ~suspect], effects).sum(1)
    basis = np.column_stack([z[:, ~suspect], explained])
    weighted = basis.T * sample.weight
    own = z - basis @ np.linalg.lstsq(weighted @ basis, weighted @ z)[0]
    found = {
        int(j): "echo"
        for j in np.flatnonzero(suspect)
        if _echoes(sample, z[:, j], own[:, j], explained, alarm / suspect.sum())
    }
    left = [j for j in range(z.shape[1]) if j not in found]
    parts = additive(sample, sample.z[:, left], effects)
    left = [
        j
        for j, part in zip(left, parts.T, strict=True)
        if part.any() or moves(*sample.slopes(z[:, j], effects), alarm / len(suspect), 0)
    ]
    # An unstable feature unsettles the others' slopes, so the worst goes and the rest are retried.
    while left:
        parts, proved = additive(sample, sample.z[:, left], effects), "slope" in found.values()
        doubts = {
            j: _doubt(
                sample, j, effects, parts.sum(1), part, bool(suspect[j]), alarm / len(left), proved
            )
            for j, part in zip(left, parts.T, strict=True)
        }
        worst = min(doubts, key=doubts.__getitem__)
        if doubts[worst] >= 1:
            break
        found[worst] = "slope"
        rest = effects - parts.sum(1) + parts[:, left.index(worst)]
        effects = effects - sample.slopes(z[:, worst], rest)[0][sample.group] * z[:, worst]
        left.remove(worst)
    return found


def _doubt(
    sample: Sample,
    j: int,
    effects: Floats,
    fitted: Floats,
    part: Floats,
    suspect: bool,
    alarm: float,
    proved: bool,
) -> float:
    """A p-value over its limit: below 1, the column is unstable.

    `part` is its share of `fitted`.
    """
    x = sample.z[:, j]
    size = float(pooled(*sample.slopes(x, part)))
    scales: list[Floats | float] = [1.0, *_strengths(sample, effects - part, fitted - part)]
    doubts = []
    for scale in scales:
        straight = _p_values(
            sample,
            x,
            effects - scale * (fitted - part + size * sample.centred(x)),
            size,
            SLOPE_MOVE[suspect],
        )
        curved = _p_values(sample, x, effects - scale * fitted, size, 0)
        doubt = max((min(straight) if suspect else straight[0]) / alarm, min(curved) / CURVED_ALARM)
        if proved and suspect:
            lenient = max(straight[1] / LENIENT, curved[1] / LENIENT_CURVED)
            if lenient < 1:
                return min(doubt, lenient)
        doubts.append(doubt)
    return max(doubts)


def _strengths(sample: Sample, effects: Floats, fitted: Floats) -> Iterator[Floats]:
    """How strong the coupon is for each row's environment, by each sign that this differs
    at all.
    """
    weight = sample.total(sample.weight)
    means = sample.total(sample.weight * sample.effects) / weight
    noise = sample.total((sample.weight * sample.centred(sample.effects)) ** 2) / weight**2
    for strength, variance in (sample.slopes(fitted, effects), (means, noise)):
        if moves(strength, variance, 0.01, 0):
            yield (strength / pooled(strength, variance))[sample.group]


def _p_values(
    sample: Sample, x: Floats, rest: Floats, size: float, least: float
) -> tuple[float, float]:
    """Against one slope of `rest` on x everywhere: Cochran's Q, and a test for a trend.

    A follower is the response plus noise, so its slope and its spread rise together.
    """
    slopes, variances = sample.slopes(x, rest)
    q = ((slopes - pooled(slopes, variances)) ** 2 / variances).sum()
    spreads = sample.total(sample.weight * sample.centred(x) ** 2) / sample.total(sample.weight)
    trend = (spreads - pooled(spreads, variances)) / variances
    score = np.sign(size) * trend @ slopes / np.sqrt(trend**2 @ variances + 1e-30)
    steep = not least or score > TREND_MOVE * abs(size) * np.sqrt((1 / variances).sum())
    return (
        chdtrc(len(slopes) - 1, q) if moves(slopes, variances, 1, least * abs(size)) else 1.0,
        ndtr(-score) if steep else 1.0,
    )


def _echoes(sample: Sample, x: Floats, own: Floats, explained: Floats, alarm: float) -> bool:
    """It follows the explained effect unevenly, and adds little to it."""
    follows, noise = sample.slopes(explained, x)
    sizes = sample.total(sample.weight)
    to_correlation = np.sqrt(
        sample.total(sample.weight * explained**2)
        / (sample.total(sample.weight * x**2) + 1e-9 * sizes)
    )
    if not moves(
        follows * to_correlation, noise * to_correlation**2 + 1e-12, alarm, CORRELATION_MOVE
    ):
        return False
    effects = sample.weight * sample.centred(sample.effects)
    whole, left = effects @ x, effects @ own
    return bool(left / whole < OWN_SHARE or abs(left) < OWN_SCORE * np.linalg.norm(effects * own))
