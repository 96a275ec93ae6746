"""Score encoded users with a bundle."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from idum.bundle import INPUT, OUTPUTS, REPRESENTATION_AXES, Bundle
from idum.encoder import Encoder, Matrix
from idum.runtime import open_session
from idum.settings import Device

CHUNK_ROWS = 2_048
DECIMALS = 9


@dataclass(frozen=True)
class Scores:
    baseline: NDArray[np.float64]
    """[users]: the outcome expected under control."""
    uplift: NDArray[np.float64]
    """[users, arms]"""
    ood: NDArray[np.bool_]
    """[users]: unlike the users that the model was trained on."""
    supported: NDArray[np.bool_]
    """[users, arms]: users like this one got the arm in the log, so it may be offered."""
    representation: NDArray[np.float64] | None = None
    """[users, axes]: IDUM's masked code, for drift."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


class Scorer:
    def __init__(self, bundle: Bundle, device: Device = "cpu", threads: int = 0) -> None:
        self.bundle, self.manifest = bundle, bundle.manifest
        self.encoder = Encoder(bundle.manifest.features)
        self._session = open_session(bundle.graph, device, threads)

    def __call__(self, matrix: Matrix) -> Scores:
        users, arms = len(matrix), len(self.manifest.arms)
        shapes = (users, (users, arms), users, (users, arms), (users, REPRESENTATION_AXES))
        outputs = [np.empty(shape) for shape in shapes]
        for start in range(0, users, CHUNK_ROWS):
            rows = slice(start, start + CHUNK_ROWS)
            parts = self._session.run(OUTPUTS, {INPUT: matrix[rows]})
            for output, part in zip(outputs, parts, strict=True):
                output[rows] = part
        baseline, uplift, novelty, support, code = outputs
        return Scores(
            baseline.round(DECIMALS), uplift.round(DECIMALS), novelty > 1, support >= 1, code
        )
