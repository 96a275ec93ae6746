"""The peers, and the settings that each may choose from in a world."""

from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.season.peers.policy import Learner, PeerPolicy
from benchmarks.season.peers.refitted import CausalML, LinTS
from benchmarks.season.peers.vowpal import VowpalWabbit

LEARNERS = {"causalml": CausalML, "LinTS": LinTS, "Vowpal Wabbit": VowpalWabbit}
MOVING = ("moves", "dies")
"""The worlds in which it may pay to forget."""


@dataclass(frozen=True)
class Setting:
    peer: str
    explore: float
    options: dict[str, float | None] = field(default_factory=dict)
    """The learner's own."""

    @property
    def described(self) -> str:
        given = {"explore": self.explore} | self.options
        return ", ".join(f"{name}={value}" for name, value in given.items())

    def policy(self, folder: Path, seed: int) -> PeerPolicy:
        files = {"folder": folder} if LEARNERS[self.peer] is VowpalWabbit else {}
        learner: Learner = LEARNERS[self.peer](**files, **self.options)
        return PeerPolicy(learner, self.explore, seed)


def grid(peer: str, world: str) -> list[Setting]:
    moving = world in MOVING
    if peer == "causalml":
        tried = [(0.03, 2), (0.15, 2), (0.08, 4)] if moving else [(0.03, None), (0.12, None)]
        return [Setting(peer, explore, {"memory": memory}) for explore, memory in tried]
    if peer == "LinTS":
        return [
            Setting(peer, 0, {"memory": memory, "alpha": alpha, "l2_lambda": 100})
            for memory in ((2, 4) if moving else (None,))
            for alpha in ((0.03, 0.15) if moving else (0.03, 0.15, 0.3))
        ]
    tried = [(0.1, 0.3, 0.5), (0.1, 0.03, 0.2) if moving else (0.2, 0.6, 0.5)]
    return [
        Setting(peer, explore, {"learning_rate": rate, "power_t": power})
        for explore, rate, power in tried
    ]
