"""Do the intervals and the verdict hold, however the offers were given out?"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from benchmarks.quality.cache import remembered
from benchmarks.quality.designs import DESIGNS, judge
from benchmarks.quality.runs import Runs

SEEDS = range(100, 120)


def coverage(runs: Runs) -> Iterator[Sequence[str]]:
    """Intervals of the average effect, and false verdicts, by design."""
    yield [
        "Design",
        "Intervals that hold the truth",
        "Mean half-width, per 1,000",
        "False `target`",
        "No effect, and not `no_effect`",
    ]
    judged = {
        design: [
            remembered(runs.results, design, seed, "idum", partial(judge, design, seed))
            for seed in SEEDS
        ]
        for design in DESIGNS
    }
    for name, logs in (judged | {"All": [log for each in judged.values() for log in each]}).items():
        covered, reach = (
            np.concatenate([log[key] for log in logs]) for key in ("covered", "reach")
        )
        idle = [log["verdict"] != "no_effect" for log in logs if not log["effect"]]
        yield [
            name,
            f"{covered.sum()} of {len(covered)}",
            f"{1_000 * reach.mean():.0f}",
            f"{sum(log['verdict'] == 'target' for log in logs)} of {len(logs)}",
            f"{sum(idle)} of {len(idle)}",
        ]
