"""The worlds by name."""

from collections.abc import Callable

import numpy as np

from idum.errors import IdumError, listed
from idum_training.simulation.baskets import baskets
from idum_training.simulation.shop import shop
from idum_training.simulation.simulated_log import SimulatedLog
from idum_training.simulation.targeted import Targeted

World = Callable[[int, np.random.Generator, np.random.Generator, bool], SimulatedLog]

WORLDS: dict[str, tuple[World, int]] = {
    "shop": (lambda users, _laws, rng, shifted: shop(users, rng, shifted), 20_000),
    "baskets": (lambda users, _laws, rng, shifted: baskets(users, rng, shifted), 30_000),
    "covariate": (Targeted(), 60_000),
    "proxy": (Targeted(echo="effect", covariate_shift=False), 60_000),
    "spurious": (Targeted(echo="response", covariate_shift=False), 60_000),
    "lazada-like": (
        Targeted(features=83, long_tails=True, base_logit=-3.95, targeting=1.6, treated_logit=-1.6),
        200_000,
    ),
    "steps": (Targeted(effect="steps"), 60_000),
    "no-effect": (Targeted(effect="none"), 60_000),
}
"""Each world, and its usual number of users."""


def simulate(
    world: str = "shop",
    users: int | None = None,
    *,
    seed: int = 0,
    shifted: bool = False,
    draw: int = 0,
) -> SimulatedLog:
    """Draw a log. One `seed` is one set of laws; each `draw` is other users under those laws."""
    if world not in WORLDS:
        raise IdumError(f'There is no world "{world}". The worlds are {listed(WORLDS)}.')
    make, usual = WORLDS[world]
    laws = np.random.default_rng(seed)
    rng = np.random.default_rng([seed, 1 + draw, shifted])
    return make(usual if users is None else users, laws, rng, shifted)
