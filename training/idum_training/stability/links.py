"""Test each column's link to one arm's effect."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc, ndtr

from idum.arrays import Flags, Floats
from idum_training.stability.regressions import ArmSample, additive_fit, heterogeneity, pooled
from idum_training.stability.suspects import CORRELATION_MOVE

SLOPE_MOVE = {True: 0.2, False: 0.7}
"""How far a slope must move, as a share of its size, in a suspect and in any other feature."""
TREND_MOVE = 0.1
OWN_SHARE = 0.5
"""A suspect stays if the other columns leave this share of its link to the effect unexplained."""
OWN_SCORE = 3.0
"""That part must also be this many standard errors from 0."""
CURVED_ALPHA = 0.02
"""A curved link has other slopes on other users, so the slopes must also differ net of it."""
LENIENT, LENIENT_CURVED = 0.1, 0.3
"""Significance levels for the suspects once one column has failed: such features come in groups."""


def unstable_columns(sample: ArmSample, suspect: Flags, alpha: float) -> dict[int, str]:
    """The index of each unstable column, with the test that it failed: "echo" or "slope".

    `suspect` [columns] marks those whose own distribution moves, and `alpha` is the significance
    level of each family of tests.
    """
    effects = sample.centred(sample.effects)
    nothing = np.zeros(len(sample.effects))
    explained = sum(additive_fit(sample, np.flatnonzero(~suspect), effects).values(), nothing)
    found = {
        j: "echo"
        for j, own in _own_parts(sample, suspect, explained)
        if _echoes(sample, sample.centred(sample.z[:, j]), own, explained, alpha / suspect.sum())
    }
    left = [j for j in range(len(suspect)) if j not in found]
    parts = additive_fit(sample, left, effects)
    left = [
        j
        for j in left
        if j in parts
        or heterogeneity(*sample.slopes(sample.z[:, j], effects), alpha / len(suspect), 0)
    ]
    # An unstable feature unsettles the others' slopes, so the worst goes and the rest are retried.
    while left:
        parts = additive_fit(sample, left, effects)
        proved = "slope" in found.values()
        fitted = sum(parts.values(), nothing)
        limit = alpha / len(left)
        relative_ps = {
            j: _relative_p_value(
                sample, j, effects, fitted, parts.get(j, nothing), suspect[j], limit, proved
            )
            for j in left
        }
        worst = min(relative_ps, key=relative_ps.__getitem__)
        if relative_ps[worst] >= 1:
            break
        found[worst] = "slope"
        x = sample.centred(sample.z[:, worst])
        rest = effects - fitted + parts.get(worst, nothing)
        effects = effects - sample.slopes(x, rest)[0][sample.group] * x
        left.remove(worst)
    return found


def _own_parts(
    sample: ArmSample, suspect: Flags, explained: Floats
) -> Iterator[tuple[int, Floats]]:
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


def _relative_p_value(
    sample: ArmSample,
    j: int,
    effects: Floats,
    fitted: Floats,
    part: Floats,
    suspect: bool,
    alpha: float,
    proved: bool,
) -> float:
    """The p-value that column j has one slope everywhere, over its limit. Below 1 is unstable.

    `fitted` is the additive fit of the effects, and `part` is this column's share of it. `proved`
    says that another column has already failed this test.
    """
    x = sample.z[:, j].astype(np.float64)
    size = float(pooled(*sample.slopes(x, part)))
    scales: list[Floats | float] = [1.0, *_strengths(sample, effects - part, fitted - part)]
    relative_ps = []
    for scale in scales:
        straight = _p_values(
            sample,
            x,
            effects - scale * (fitted - part + size * sample.centred(x)),
            size,
            SLOPE_MOVE[suspect],
        )
        curved = _p_values(sample, x, effects - scale * fitted, size, 0)
        relative_p = max(
            (min(straight) if suspect else straight[0]) / alpha, min(curved) / CURVED_ALPHA
        )
        if proved and suspect:
            lenient = max(straight[1] / LENIENT, curved[1] / LENIENT_CURVED)
            if lenient < 1:
                return min(relative_p, lenient)
        relative_ps.append(relative_p)
    return max(relative_ps)


def _strengths(sample: ArmSample, effects: Floats, fitted: Floats) -> Iterator[Floats]:
    """Estimates [rows] of how strong the offer is in each row's environment, against the rest.

    One comes from the slope on `fitted`, and one from the mean effect. Each is given only if it
    differs between environments.
    """
    weight = sample.total(sample.weight)
    means = sample.total(sample.weight * sample.effects) / weight
    noise = sample.total((sample.weight * sample.centred(sample.effects)) ** 2) / weight**2
    for strength, variance in (sample.slopes(fitted, effects), (means, noise)):
        if heterogeneity(strength, variance, 0.01, 0):
            yield (strength / pooled(strength, variance))[sample.group]


def _p_values(
    sample: ArmSample, x: Floats, rest: Floats, size: float, least: float
) -> tuple[float, float]:
    """Two p-values against one slope of `rest` on x everywhere: Cochran's Q, and a trend test.

    A feature that follows the response is that response plus noise, so its slope rises with its
    spread: that is the trend. A change under the share `least` of the slope `size` counts as none.
    """
    slopes, variances = sample.slopes(x, rest)
    q = ((slopes - pooled(slopes, variances)) ** 2 / variances).sum()
    spreads = sample.total(sample.weight * sample.centred(x) ** 2) / sample.total(sample.weight)
    trend = (spreads - pooled(spreads, variances)) / variances
    score = np.sign(size) * trend @ slopes / np.sqrt(trend**2 @ variances + 1e-30)
    steep = not least or score > TREND_MOVE * abs(size) * np.sqrt((1 / variances).sum())
    return (
        chdtrc(len(slopes) - 1, q)
        if heterogeneity(slopes, variances, 1, least * abs(size))
        else 1.0,
        ndtr(-score) if steep else 1.0,
    )


def _echoes(sample: ArmSample, x: Floats, own: Floats, explained: Floats, alpha: float) -> bool:
    """Whether x follows the explained effect, more in some environments, and adds little to it.

    `own` is the part of x that the other columns do not predict.
    """
    follows, noise = sample.slopes(explained, x)
    sizes = sample.total(sample.weight)
    to_correlation = np.sqrt(
        sample.total(sample.weight * explained**2)
        / (sample.total(sample.weight * x**2) + 1e-9 * sizes)
    )
    if not heterogeneity(
        follows * to_correlation, noise * to_correlation**2 + 1e-12, alpha, CORRELATION_MOVE
    ):
        return False
    effects = sample.weight * sample.centred(sample.effects)
    whole = effects @ x
    left = effects @ own
    return bool(left / whole < OWN_SHARE or abs(left) < OWN_SCORE * np.linalg.norm(effects * own))
