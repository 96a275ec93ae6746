"""When the pause rule stops a campaign whose outcomes come back after each tenth of its users."""

import numpy as np

from benchmarks.readout.trials import COSTS, VALUE, Design, no_effect
from idum.arrays import Floats
from idum_service.campaigns.reporting.effect import Cohort, Finding

LOOKS = 10


def reversed_effect(none: Floats, each: Floats) -> Floats:
    return 2 * none - each


def reversed_odds(none: Floats, each: Floats) -> Floats:
    """The offers divide the odds by what they multiplied them. That is a smaller fall."""
    odds = (none / (1 - none)) ** 2 * (1 - each) / each
    return odds / (1 + odds)


def breaking_even(none: Floats, _: Floats) -> Floats:
    return none + np.array([*COSTS.values()]) / VALUE


WORLDS = {
    "reversed": reversed_effect,
    "reversed odds": reversed_odds,
    "none": no_effect,
    "breaks even": breaking_even,
    "as learnt": lambda _, each: each,
}


def pauses(design: Design, value: float | None, runs: int, delayed: bool = False) -> Floats:
    """[runs]: the tenths of the users who were decided when it paused, or infinity.

    Every window is open throughout. If outcomes are `delayed`, each comes at any one of the ten
    looks after its decision, and not at the first.
    """
    rng = np.random.default_rng(0)
    users = len(design.rates)
    step = users // LOOKS
    stops = np.full(runs, np.inf)
    for run in range(runs):
        trial = design.trial(rng)
        arrives = np.arange(users) // step + rng.integers(LOOKS, size=users)
        sums = trial.sums(slice(0))
        for look in range(LOOKS):
            if delayed:
                sums = trial.sums(slice(step * (look + 1)), arrives <= look)
            else:
                sums += trial.sums(slice(step * look, step * (look + 1)))
            if Finding.of([Cohort("open", sums)], value, False).status in ("harm", "loss"):
                stops[run] = look + 1
                break
    return stops
