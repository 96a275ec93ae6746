"""Test each column's link to one arm's effect."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc, ndtr

from idum.arrays import Flags, Floats
from idum_training.stability.sample import Sample, additive, moves, pooled
from idum_training.stability.suspects import CORRELATION_MOVE

SLOPE_MOVE = {True: 0.2, False: 0.7}
"""How far a slope must move, as a share of its size, in a suspect and in any other feature."""
TREND_MOVE = 0.1
OWN_SHARE, OWN_SCORE = 0.5, 3.0
"""An echo stays if this much of its link, this many standard errors, is its own."""
CURVED_ALARM = 0.02
"""A curved link gives other slopes on other users. The slopes must move beyond that too."""
LENIENT, LENIENT_CURVED = 0.1, 0.3
"""Followers come in families, so once one is proved, less is asked of the other suspects."""


def unstable_columns(sample: Sample, suspect: Flags, alarm: float) -> dict[int, str]:
    effects, nothing = sample.centred(sample.effects), np.zeros(len(sample.effects))
    explained = sum(additive(sample, np.flatnonzero(~suspect), effects).values(), nothing)
    found = {
        j: "echo"
        for j, own in _own_parts(sample, suspect, explained)
        if _echoes(sample, sample.centred(sample.z[:, j]), own, explained, alarm / suspect.sum())
    }
    left = [j for j in range(len(suspect)) if j not in found]
    parts = additive(sample, left, effects)
    left = [
        j
        for j in left
        if j in parts or moves(*sample.slopes(sample.z[:, j], effects), alarm / len(suspect), 0)
    ]
    # An unstable feature unsettles the others' slopes, so the worst goes and the rest are retried.
    while left:
        parts, proved = additive(sample, left, effects), "slope" in found.values()
        fitted, limit = sum(parts.values(), nothing), alarm / len(left)
        doubts = {
            j: _doubt(sample, j, effects, fitted, parts.get(j, nothing), suspect[j], limit, proved)
            for j in left
        }
        worst = min(doubts, key=doubts.__getitem__)
        if doubts[worst] >= 1:
            break
        found[worst] = "slope"
        x, rest = sample.centred(sample.z[:, worst]), effects - fitted + parts.get(worst, nothing)
        effects = effects - sample.slopes(x, rest)[0][sample.group] * x
        left.remove(worst)
    return found


def _own_parts(sample: Sample, suspect: Flags, explained: Floats) -> Iterator[tuple[int, Floats]]:
    """What is left of each suspect after a regression on the other columns and on `explained`."""
    if not suspect.any():
        return
    root = np.sqrt(sample.weight)
    basis = np.empty((1 + (~suspect).sum(), len(root)))
    for row, column in zip(basis, [*np.flatnonzero(~suspect), None], strict=True):
        row[:] = root * (explained if column is None else sample.centred(sample.z[:, column]))
    gram = basis @ basis.T
    for j in np.flatnonzero(suspect).tolist():
        x = sample.centred(sample.z[:, j])
        yield j, x - np.linalg.lstsq(gram, basis @ (root * x))[0] @ basis / root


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
    x = sample.z[:, j].astype(np.float64)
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
