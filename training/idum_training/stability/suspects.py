"""Features whose own distribution moves between environments, whatever the outcomes."""

import numpy as np

from idum.arrays import Floats, Integers
from idum_training.stability.sample import moves

CORRELATION_MOVE = 0.02
SPREAD_MOVE = 0.005
"""Less than this between environments does not count, however many rows prove it."""


def moving_features(z: Floats, group: Integers, owner: Integers, alarm: float) -> list[int]:
    """Features whose spread moves, and the fewest more that account for every moving
    correlation.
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
    moving = moves(correlations, correlation_noise, alarm / pairs, CORRELATION_MOVE)
    spreading = moves(spreads, spread_noise, alarm, SPREAD_MOVE) > 0

    belongs = owner[:, None] == np.arange(owner.max() + 1)
    edges = belongs.T @ (moving * (owner[:, None] != owner)) @ belongs
    # Of a pair whose correlation moves, the one whose own spread moves is the likelier to follow.
    favour = 1 + 3 * (spreading @ belongs)
    suspects = set(owner[spreading].tolist())
    while edges.any():
        worst = int((edges.sum(0) * favour).argmax())
        suspects.add(worst)
        edges[worst], edges[:, worst] = 0, 0
    return sorted(suspects)
