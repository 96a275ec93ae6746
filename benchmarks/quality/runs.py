"""Every contender's predictions on a problem, made on demand and kept."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.quality import problems
from benchmarks.quality.cache import Predictions, remembered
from benchmarks.quality.ours import Ours
from benchmarks.quality.peers import Peers

PEERS = (*(f"causalml-{letter}" for letter in ("s", "t", "x", "r", "dr")), "econml-forest")
Run = tuple[problems.Problem, dict[str, Predictions]]


@dataclass(frozen=True)
class Runs:
    data: Path | None
    results: Path
    slow: bool = False

    def __call__(
        self, name: str, contenders: Sequence[str], seeds: Iterable[int] = ()
    ) -> list[Run]:
        return [self._one(name, seed, contenders) for seed in seeds or problems.seeds(name)]

    def _one(self, name: str, seed: int, contenders: Sequence[str]) -> Run:
        problem = problems.load(name, seed, self.data)
        peers = Peers(problem, seed)
        ours = Ours(problem, seed)
        return problem, {
            c: remembered(
                self.results, name, seed, c, lambda c=c: (peers if c in PEERS else ours).predict(c)
            )
            for c in contenders
        }
