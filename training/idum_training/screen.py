"""Find the features whose link to the effect is not the same in every environment.

A cause of the effect keeps its link wherever the users come from. A feature that only *follows*
the response does not, and it shows in two ways: its slope on the effect moves between environments
(Cochran's Q), or its correlation with the true causes does. The second is far easier to see, since
no outcome's noise is in it, but harmless shifts move correlations too. So moving correlations only
name suspects, and a suspect stays if it says something of the effect that the other features do not.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import chdtrc

from idum_training.log import Floats, Integers, Log
from idum_training.networks.inputs import Inputs
from idum_training.nuisance import Nuisance

FALSE_ALARMS = 0.01
"""The chance that one family of tests flags anything when nothing moves."""
FEWEST_ROWS = 200
MOST_ROWS = 300_000
CORRELATION_MOVE = 0.02
SPREAD_MOVE = 0.02
SLOPE_MOVE = {True: 0.15, False: 0.4}
"""How far a slope must move, as a share of its size, in a suspect and in any other feature."""
OWN_SHARE, OWN_SCORE = 0.5, 3.0
"""A suspect stays if this much of its link, this many standard errors, is its own."""

REASONS = {
    "slope": "its link to the effect changes between environments",
    "echo": "it echoes the effect that other features explain, more in some environments than in others",
}


@dataclass(frozen=True)
class _Sample:
    """The rows that bear on one arm."""

    z: Floats
    group: Integers
    effects: Floats
    weight: Floats

    def total(self, values: Floats) -> Floats:
        """Sums within each environment."""
        return np.bincount(self.group, values).astype(np.float64)

    def centred(self, values: Floats) -> Floats:
        return values - (self.total(self.weight * values) / self.total(self.weight))[self.group]

    def slopes(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Of y on x in each environment, and their robust variances."""
        x, y = self.centred(x), self.centred(y)
        size = self.total(self.weight * x * x) + 1e-9
        slopes = self.total(self.weight * x * y) / size
        scores = (self.weight * x * (y - slopes[self.group] * x)) ** 2
        # A rare flag can show no spread by luck, so the plain variance is a floor.
        plain = self.total((self.weight * x) ** 2) * (self.weight * y * y).sum() / self.weight.sum()
        return slopes, (np.maximum(self.total(scores), plain / 2) + 1e-9) / size**2


def unstable_features(log: Log, nuisance: Nuisance, group: Integers) -> dict[str, str]:
    """Each unstable feature's name, and why. At least one feature is always left."""
    rows = np.random.default_rng(0).permutation(len(group))[:MOST_ROWS]
    rows = np.sort(rows[np.bincount(group[rows])[group[rows]] >= FEWEST_ROWS])
    group = np.unique(group[rows], return_inverse=True)[1]
    if len(rows) == 0 or group.max() == 0:
        return {}
    inputs = Inputs(log.x, log.categorical)
    z = (
        torch.cat([inputs(part) for part in torch.tensor(log.x[rows]).split(4_096)])
        .double()
        .numpy()
    )
    owner = inputs.owner.numpy()
    suspects = _suspects(z, group, owner)

    found: dict[str, str] = {}
    for arm in range(1, len(log.arms.sizes)):
        effects, weight = (array[rows] for array in nuisance.contrast(arm))
        both = (
            np.minimum(*(np.bincount(group, log.arm[rows] == a) for a in (0, arm)))
            >= FEWEST_ROWS / 10
        )
        kept = (weight > 0) & both[group]
        if both.sum() >= 2:
            sample = _Sample(
                z[kept], np.unique(group[kept], return_inverse=True)[1], effects[kept], weight[kept]
            )
            alarm = FALSE_ALARMS / len(log.arms.names)
            for column, why in _judge(sample, np.isin(owner, suspects), alarm).items():
                found.setdefault(log.features[owner[column]].name, REASONS[why])
    return found if len(found) < len(log.features) else {}


def _suspects(z: Floats, group: Integers, owner: Integers) -> list[int]:
    """Features whose spread moves, and the fewest more that account for every moving correlation."""
    by_group = []
    for part in (z[group == g] for g in range(group.max() + 1)):
        spread = part.std(0) + 1e-9
        unit = (part - part.mean(0)) / spread
        fourth = (unit**2).T @ unit**2 / len(part)
        # A column that is constant in an environment says nothing there.
        silent = np.where(spread < 1e-6, 1e12, 0)
        noise = np.maximum(fourth, 1) / len(part) + silent + silent[:, None]
        by_group.append((unit.T @ unit / len(part), noise, np.log(spread), noise.diagonal() / 4))
    correlations, correlation_noise, spreads, spread_noise = map(
        np.array, zip(*by_group, strict=True)
    )
    pairs = max(1, len(owner) * (len(owner) - 1) // 2)
    moves = _moves(correlations, correlation_noise, FALSE_ALARMS / pairs, CORRELATION_MOVE)
    spreading = _moves(spreads, spread_noise, FALSE_ALARMS / len(owner), SPREAD_MOVE) > 0

    belongs = owner[:, None] == np.arange(owner.max() + 1)
    edges = belongs.T @ (moves * (owner[:, None] != owner)) @ belongs
    # Of a pair whose correlation moves, the one whose own spread moves is the likelier to follow.
    favour = 1 + 3 * (spreading @ belongs)
    suspects = set(owner[spreading].tolist())
    while edges.any():
        worst = int((edges.sum(0) * favour).argmax())
        suspects.add(worst)
        edges[worst], edges[:, worst] = 0, 0
    return sorted(suspects)


def _moves(estimates: Floats, variances: Floats, alarm: float, least: float | Floats) -> Floats:
    """The spread between environments (axis 0) where it is both certain and large; else 0."""
    precision, freedom = 1 / variances, len(estimates) - 1
    q = (precision * (estimates - _pooled(estimates, variances)) ** 2).sum(0)
    # DerSimonian and Laird's estimate.
    scale = precision.sum(0) - (precision**2).sum(0) / precision.sum(0)
    spread = np.sqrt((q - freedom).clip(0) / scale.clip(1e-30))
    return np.where((chdtrc(freedom, q) < alarm) & (spread > least), spread, 0)


def _pooled(estimates: Floats, variances: Floats) -> Floats:
    return (estimates / variances).sum(0) / (1 / variances).sum(0)


def _judge(sample: _Sample, suspect: NDArray[np.bool_], alarm: float) -> dict[int, str]:
    z = np.column_stack([sample.centred(column) for column in sample.z.T])
    effects = sample.centred(sample.effects)
    parts = _additive(sample, sample.z[:, ~suspect], effects)
    explained = parts.sum(1)
    basis = np.column_stack([z[:, ~suspect], explained])
    weighted = basis.T * sample.weight
    own = z - basis @ np.linalg.lstsq(weighted @ basis, weighted @ z)[0] * suspect

    found = {}
    for j in range(z.shape[1]):
        others = explained if suspect[j] else explained - parts[:, (~suspect[:j]).sum()]
        rest = effects - others
        tests = suspect.sum() if suspect[j] else len(suspect)
        if _slope_moves(sample, j, rest, others, alarm / tests, SLOPE_MOVE[bool(suspect[j])]):
            found[j] = "slope"
        elif suspect[j] and _echoes(sample, z[:, j], own[:, j], explained, alarm / tests):
            found[j] = "echo"
    return found


def _slope_moves(
    sample: _Sample, j: int, rest: Floats, others: Floats, alarm: float, least: float
) -> bool:
    """Beyond what a curved link under shifted users, or a coupon that is stronger all round, gives."""
    x = sample.z[:, j]
    slopes, variances = sample.slopes(x, rest)
    if not _moves(slopes, variances, 20 * alarm, 0):
        return False
    size = abs(_pooled(slopes, variances))
    curve = _additive(sample, x[:, None], rest)[:, 0]
    if not _moves(*sample.slopes(x, rest - curve), alarm, least * size):
        return False
    strength, noise = sample.slopes(others, rest + others)
    if not _moves(strength, noise, 0.05, 0):
        return True
    scale = (strength / _pooled(strength, noise))[sample.group]
    return bool(
        _moves(*sample.slopes(x, rest + others - scale * (others + curve)), alarm, least * size)
    )


def _echoes(sample: _Sample, x: Floats, own: Floats, explained: Floats, alarm: float) -> bool:
    """It follows the explained effect unevenly, and adds little to it."""
    follows, noise = sample.slopes(explained, x)
    sizes = sample.total(sample.weight)
    to_correlation = np.sqrt(
        sample.total(sample.weight * explained**2)
        / (sample.total(sample.weight * x**2) + 1e-9 * sizes)
    )
    if not _moves(
        follows * to_correlation, noise * to_correlation**2 + 1e-12, alarm, CORRELATION_MOVE
    ):
        return False
    effects = sample.weight * sample.centred(sample.effects)
    whole, left = effects @ x, effects @ own
    return bool(left / whole < OWN_SHARE or abs(left) < OWN_SCORE * np.linalg.norm(effects * own))


def _additive(sample: _Sample, z: Floats, effects: Floats) -> Floats:
    """[rows, columns]: each column's part in an additive spline fit; 0 for those that add nothing."""
    parts = np.zeros(z.shape)
    splines = [
        np.column_stack([sample.centred(np.maximum(column, knot)) for knot in (-9, -0.7, 0.7)])
        for column in z.T
    ]
    rest = sample.centred(effects)
    noise = ((sample.weight * rest) ** 2).sum() / sample.weight.sum()
    for _ in range(2):
        for j, spline in enumerate(splines):
            rest += parts[:, j]
            weighted = spline.T * sample.weight
            fitted = spline @ np.linalg.lstsq(weighted @ spline, weighted @ rest)[0]
            # Shrunk as by James and Stein: noise alone would give a signal of about 3.
            signal = sample.weight @ fitted**2 / noise
            parts[:, j] = fitted * max(0.0, 1 - 6 / max(signal, 1e-9))
            rest -= parts[:, j]
    return parts
