"""Every contender's predictions on a problem, made on demand and kept."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import inf
from pathlib import Path

import numpy as np

from benchmarks.quality import problems
from benchmarks.quality.cache import Predictions, path_of, remembered
from benchmarks.quality.ours import Ours
from benchmarks.quality.peers import PEERS
from benchmarks.quality.peers.encoded import EncodedProblem
from benchmarks.quality.problem import Problem

Run = tuple[Problem, dict[str, Predictions]]
"""A problem, and the predictions of each contender that was run on it."""


@dataclass(frozen=True)
class Runs:
    data: Path | None
    results: Path
    fit: Collection[str] = ("ours", *PEERS)
    """Who may be fitted now: `ours`, and peers by name. The rest are only read, if kept."""
    slow: bool = False
    quick: bool = False

    def __call__(
        self, name: str, contenders: Sequence[str], seeds: Iterable[int] = ()
    ) -> list[Run]:
        return [self._one(name, seed, contenders) for seed in seeds or problems.seeds(name)]

    def predictions(
        self, name: str, seed: int, contender: str, rows: int, predict: Callable[[], Predictions]
    ) -> Predictions | None:
        """Those kept, or else new ones if the contender may be fitted on a log of `rows`."""
        if self._may_fit(contender, rows) or path_of(self.results, name, seed, contender).exists():
            return remembered(self.results, name, seed, contender, predict)
        return None

    def _may_fit(self, contender: str, rows: int) -> bool:
        if contender not in PEERS:
            return "ours" in self.fit
        most_rows = PEERS[contender].most_rows
        is_fast = most_rows == inf
        return contender in self.fit and (is_fast if self.quick else self.slow or rows <= most_rows)

    def _one(self, name: str, seed: int, contenders: Sequence[str]) -> Run:
        problem = problems.load(name, seed, self.data)
        encoded = cache(partial(EncodedProblem, problem, seed))
        ours = Ours(problem, seed)

        def predict(contender: str) -> Predictions:
            if contender not in PEERS:
                return ours.predict(contender)
            uplift = PEERS[contender].fit(encoded())
            return {key: np.ravel(uplift(users)) for key, users in encoded().tests.items()}

        made = {
            c: self.predictions(name, seed, c, len(problem.train), partial(predict, c))
            for c in contenders
        }
        return problem, {c: predictions for c, predictions in made.items() if predictions}
