"""Raw features to what a network reads. This is the first stage of the exported graph."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from idum.arrays import Floats, Matrix
from idum_training.models.layers import chunk_rows

KNOT_SCORES = np.array([-3.1, -2.4, -1.8, -1.2, -0.6, 0, 0.6, 1.2, 1.8, 2.4, 3.1])
FEW_VALUES = 12
CHUNK_ROWS = 256
SAMPLE_ROWS = 100_000


class Inputs(nn.Module):
    """A number becomes its normal score, so tails and units do not matter; a gap becomes 0 and a
    flag; a category becomes centred flags, all 0 for one that training never saw.

    The columns are every number's score, then every flag. `owner` is each column's feature.
    """

    numeric: Tensor
    knots: Tensor
    last: Tensor
    steepness: Tensor
    rises: Tensor
    start: Tensor
    flagged: Tensor
    codes: Tensor
    shares: Tensor
    scales: Tensor
    known: Tensor
    owner: Tensor

    def __init__(self, x: Matrix, categorical: Sequence[bool]) -> None:
        super().__init__()
        x = x[:: max(1, len(x) // SAMPLE_ROWS)]
        numeric = [j for j, category in enumerate(categorical) if not category]
        curves = np.array([_curve(x[:, j]) for j in numeric]).reshape(-1, 2, FEW_VALUES)
        knots, scores = curves[:, 0], curves[:, 1]
        coded = np.where(np.isnan(x), -1, np.where(categorical, x, 0))
        flags = [
            (j, code, count / len(x))
            for j in np.flatnonzero(np.isnan(x).any(0) | np.array(categorical)).tolist()
            for code, count in zip(*np.unique(coded[:, j], return_counts=True), strict=True)
            if categorical[j] or code < 0
        ]
        flagged, codes, shares = np.array(flags).reshape(-1, 3).T
        arrays = {
            "knots": knots[:, :-1, None],
            "last": knots[:, -1:],
            "steepness": 1 / np.diff(knots).clip(1e-30, 1e37)[..., None],
            "rises": np.diff(scores)[:, None],
            "start": scores[:, :1],
            "codes": codes[:, None],
            "shares": shares[:, None],
            # Rare flags are not blown up to unit variance: they carry little evidence.
            "scales": 1 / np.sqrt(shares * (1 - shares) + 0.05)[:, None],
        }
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.float32))
        self.register_buffer("numeric", torch.tensor(numeric, dtype=torch.long))
        self.register_buffer("flagged", torch.tensor(flagged, dtype=torch.long))
        self.register_buffer("owner", torch.cat([self.numeric, self.flagged]))
        siblings = (flagged[:, None] == flagged) & np.array(categorical)[flagged.astype(int)]
        self.register_buffer("known", torch.tensor(siblings, dtype=torch.float32))
        self.numbers = len(numeric)

    def forward(self, x: Tensor) -> Tensor:
        """[rows, features] to [rows, columns]."""
        parts = []
        if self.numbers:
            raw = self.raw_numbers(x)
            along = ((raw[:, None] - self.knots) * self.steepness).clamp(0.0, 1.0)
            scores = (self.rises @ along).flatten(0, 1) + self.start
            parts.append(torch.where(raw.isnan(), 0.0, scores))
        if len(self.flagged):
            flags = self.flags(x)
            parts.append((flags - self.shares * (1 - self.unseen(flags))) * self.scales)
        return torch.cat(parts).T

    def of(self, x: Matrix) -> Tensor:
        """`forward` for a whole log, a chunk at a time."""
        columns = torch.empty(len(x), len(self.owner), device=self.start.device)
        step = chunk_rows(columns, CHUNK_ROWS)
        for start in range(0, len(x), step):
            rows = slice(start, start + step)
            columns[rows] = self(torch.tensor(x[rows], device=columns.device))
        return columns

    def raw_numbers(self, x: Tensor) -> Tensor:
        """[numbers, rows]"""
        return x.T.contiguous() if self.numbers == x.shape[1] else x.T.index_select(0, self.numeric)

    def flags(self, x: Tensor) -> Tensor:
        """[flags, rows]"""
        raw = x.T.index_select(0, self.flagged)
        return (raw == self.codes).float() + raw.isnan().float() * (self.codes < 0).float()

    def unseen(self, flags: Tensor) -> Tensor:
        """[flags, rows]: 1 in every flag of a category whose value training never saw."""
        return (1 - self.known @ flags) * self.known.diagonal()[:, None]


def _curve(column: Matrix) -> Floats:
    """Knots, and the standardised normal score of each. A column with few values keeps them all."""
    values = np.sort(column[~np.isnan(column)]).astype(np.float64)
    knots = np.unique(values)
    if len(knots) > FEW_VALUES:
        knots = np.unique(
            np.quantile(values, torch.special.ndtr(torch.tensor(KNOT_SCORES)), method="nearest")
        )
    if len(knots) < 2:
        knots = np.unique(values[[0, -1]]) if len(values) else np.zeros(1)
    ranks = (values.searchsorted(knots, "left") + values.searchsorted(knots, "right")) / 2
    scores = np.zeros(1)
    if len(knots) > 1:
        scores = torch.special.ndtri(torch.tensor(ranks / len(values))).numpy()
        scored = np.interp(values, knots, scores)
        scores = (scores - scored.mean()) / max(scored.std(), 0.6)
    return np.pad([knots, scores], ((0, 0), (0, FEW_VALUES - len(knots))), "edge")
