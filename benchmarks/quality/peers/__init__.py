"""Other libraries' uplift models, which ours is measured against."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from math import inf

from benchmarks.quality.peers import boosting, forests, gaussian_process, meta_learners
from benchmarks.quality.peers.encoded import EncodedProblem, Predictor


@dataclass(frozen=True)
class Peer:
    heading: str
    fit: Callable[[EncodedProblem], Predictor]
    most_rows: float = inf
    """On a larger log it takes so long that only `--slow` runs it."""


PEERS = {
    **{
        f"causalml-{letter}": Peer(letter.upper(), partial(meta_learners.fit, letter))
        for letter in ("s", "t", "x", "r", "dr")
    },
    "catboost-s": Peer("CatBoost S", boosting.fit_s_learner),
    "catboost-t": Peer("CatBoost T", boosting.fit_t_learner),
    "econml-forest": Peer("Forest", forests.fit_causal_forest, most_rows=60_000),
    "stochtree-bcf": Peer("BCF", forests.fit_bcf, most_rows=10_000),
    "gaussian-process": Peer("GP", gaussian_process.fit_t_learner, most_rows=3_000),
}


def headings(peers: Iterable[str]) -> list[str]:
    return [PEERS[peer].heading for peer in peers]
