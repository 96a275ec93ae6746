"""Count users into a reference's bins. Counts add up, across requests, workers and replicas."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from idum.drift.reference import Channel
from idum.encoder import Matrix
from idum.scorer import Scores

Counts = NDArray[np.int64]
"""Every channel's bins, end to end."""
CHUNK_ROWS = 2_048


def outputs_of(scores: Scores) -> Matrix:
    """The model's channels, which follow the features': each uplift, the representation, `ood`."""
    assert scores.representation is not None
    return np.column_stack([scores.uplift, scores.representation, scores.ood]).astype(np.float32)


class Binner:
    def __init__(self, channels: Sequence[Channel]) -> None:
        self.starts = np.cumsum([0, *(channel.bins for channel in channels)])
        self._features = sum(channel.kind == "feature" for channel in channels)
        self._edges = np.full(
            (max(len(c.edges) for c in channels), len(channels)), np.inf, np.float32
        )
        for j, channel in enumerate(channels):
            self._edges[: len(channel.edges), j] = channel.edges

    def __call__(self, matrix: Matrix, outputs: Matrix) -> Counts:
        """`outputs` may be of a sample of the users in `matrix`."""
        return self._count(matrix, 0) + self._count(outputs, self._features)

    def _count(self, values: Matrix, first: int) -> Counts:
        columns = slice(first, first + values.shape[1])
        edges, starts = self._edges[:, columns], self.starts[columns]
        edges, missing = edges[np.isfinite(edges).any(1)], np.diff(self.starts)[columns] - 1
        counts = np.zeros(self.starts[-1], np.int64)
        for row in range(0, len(values), CHUNK_ROWS):
            chunk = values[row : row + CHUNK_ROWS]
            bins = np.isnan(chunk) * missing.astype(np.uint8)
            for edge in edges:
                bins += chunk > edge
            counts += np.bincount((bins + starts).ravel(), minlength=len(counts))
        return counts
