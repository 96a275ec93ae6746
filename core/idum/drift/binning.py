"""Count users into a reference's bins. Counts add up, across requests, workers and replicas."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from idum.arrays import Flags, Integers, Matrix
from idum.bundle.drift_reference import Channel
from idum.scoring.scorer import Scores

Counts = Integers
"""Every channel's bins, end to end."""
ABREAST, CHUNK_ROWS = 16, 1_024
"""Users are laid side by side, since numpy is fast along long rows. A chunk's counts fit a byte."""


def outputs_of(scores: Scores) -> Matrix:
    """The model's channels, which follow the features': each uplift, the representation, `ood`."""
    assert scores.representation is not None
    return np.column_stack([scores.uplift, scores.representation, scores.ood]).astype(np.float32)


class Binner:
    """Makes a histogram of each feature and output, on the bins of a model's drift reference."""

    def __init__(self, channels: Sequence[Channel]) -> None:
        self.starts = np.cumsum([0, *(channel.bins for channel in channels)])
        features = sum(channel.kind == "feature" for channel in channels)
        self._edges = [_padded(channels[:features]), _padded(channels[features:])]
        # Where each bin's count stands among `_count`'s rows: a channel's last bin is the gaps'.
        self._bins = [
            np.array([(bin, j) for j, c in enumerate(part) for bin in (*range(c.bins - 1), -1)]).T
            for part in (channels[:features], channels[features:])
        ]

    def __call__(self, matrix: Matrix, outputs: Matrix) -> Counts:
        """`outputs` may be of a sample of the users in `matrix`."""
        parts = zip((matrix, outputs), self._edges, self._bins, strict=True)
        return np.concatenate([_count(values, edges)[tuple(bins)] for values, edges, bins in parts])


def _padded(channels: Sequence[Channel]) -> Matrix:
    """[edges, 1, ABREAST times channels]"""
    edges = np.full((max(len(c.edges) for c in channels), 1, len(channels)), np.inf, np.float32)
    for j, channel in enumerate(channels):
        edges[: len(channel.edges), 0, j] = channel.edges
    return np.tile(edges, ABREAST)


def _count(values: Matrix, edges: Matrix) -> Counts:
    """[bins, channels], from how many values lie above each edge. The last row counts the gaps."""
    above = np.zeros((len(edges) + 2, edges.shape[2]), np.int32)
    for start in range(0, len(values), CHUNK_ROWS):
        rows = values[start : start + CHUNK_ROWS]
        if spare := -len(rows) % ABREAST:
            rows = np.concatenate([rows, np.full((spare, rows.shape[1]), np.nan, np.float32)])
        chunk = rows.reshape(-1, edges.shape[2])
        above[0] += _column_sums(~np.isnan(chunk))
        above[1:-1] += _column_sums(chunk > edges)
    totals = above.reshape(len(above), ABREAST, -1).sum(1, np.int64)
    return np.vstack([totals[:-1] - totals[1:], len(values) - totals[0]])


def _column_sums(flags: Flags) -> NDArray[np.uint8]:
    return flags.view(np.uint8).sum(-2, np.uint8)
