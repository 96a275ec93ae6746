"""Features whose own distribution moves between environments, whatever the outcomes."""

import numpy as np

from idum.arrays import Floats, Integers
from idum_training.stability.regressions import heterogeneity

CORRELATION_MOVE = 0.02
SPREAD_MOVE = 0.005
"""Less than this between environments does not count, however many rows prove it."""


def moving_features(z: Floats, group: Integers, owner: Integers, alpha: float) -> list[int]:
    """The features whose spread moves, and the fewest more that explain all moving correlations.

    `z` is [rows, columns], `group` is each row's environment, and `owner` is each column's feature.
    """
    by_group = []
    for part in (z[group == g].astype(np.float64) for g in range(group.max() + 1)):
        spread = part.std(0) + 1e-9
        unit = (part - part.mean(0)) / spread
        fourth = (unit**2).T @ unit**2 / len(part)
        # A column that is constant in an environment says nothing there.
        silent = np.where(spread < 1e-6, 1e12, 0)
        noise = np.maximum(fourth, 1) / len(part) + silent + silent[:, None]
        by_group.append(
            (
                unit.T @ unit / len(part),
                noise,
                np.log(spread),
                (noise.diagonal() - 0.9 / len(part)) / 4,
            )
        )
    correlations, correlation_noise, spreads, spread_noise = map(
        np.array, zip(*by_group, strict=True)
    )
    pairs = max(1, len(owner) * (len(owner) - 1) // 2)
    moving = heterogeneity(correlations, correlation_noise, alpha / pairs, CORRELATION_MOVE)
    spreading = heterogeneity(spreads, spread_noise, alpha, SPREAD_MOVE) > 0

    belongs = owner[:, None] == np.arange(owner.max() + 1)
    edges = belongs.T @ (moving * (owner[:, None] != owner)) @ belongs
    # Of a pair whose correlation moves, the one whose own spread moves is the likelier to follow.
    favour = 1 + 3 * (spreading @ belongs)
    suspects = set(owner[spreading].tolist())
    while edges.any():
        worst = int((edges.sum(0) * favour).argmax())
        suspects.add(worst)
        edges[worst] = 0
        edges[:, worst] = 0
    return sorted(suspects)
