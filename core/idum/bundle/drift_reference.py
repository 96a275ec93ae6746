"""What training saw, as counts in bins. A bundle's manifest holds it."""

from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

Kind = Literal["feature", "uplift", "representation", "ood"]
QUANTILES = np.arange(1, 10) / 10
DEPENDS, MOVES = 0.3, 0.15
"""A feature matters if shuffling it, or this shift of it, moves predictions so many spreads.

Losing a feature at the first limit costs about a fiftieth of the gain from targeting. Below it lie
the features that a model has taken up by chance.
"""


class Channel(BaseModel):
    """One watched quantity. A value's bin is the number of edges below it; missing is the last."""

    model_config = ConfigDict(frozen=True)

    kind: Kind
    name: str
    edges: tuple[float, ...]
    counts: tuple[int, ...] = ()
    dependence: float = 0.0
    """For a feature: how far predictions move when it is shuffled, over their spread."""

    @property
    def ordered(self) -> bool:
        """Its bins are ranges of a number, and not one for each code."""
        return any(edge != code + 0.5 for code, edge in enumerate(self.edges))

    @classmethod
    def of_categories(cls, kind: Kind, name: str, categories: int) -> Self:
        """One bin for each code, and one for "other"."""
        return cls(kind=kind, name=name, edges=tuple((np.arange(categories) + 0.5).tolist()))

    @classmethod
    def of_numbers(cls, kind: Kind, name: str, column: NDArray[np.floating]) -> Self:
        """Deciles, and a bin beyond each end.

        Edges lie between values, so rounding crosses none.
        """
        known = np.sort(column[~np.isnan(column)]).astype(np.float64)
        distinct = np.unique(known)
        if len(distinct) < 2:
            reach = 1e-3 * np.abs(distinct) + 1e-9
            return cls(
                kind=kind,
                name=name,
                edges=tuple(np.append(distinct - reach, distinct + reach).tolist()),
            )
        gaps = np.diff(distinct)
        between = np.concatenate(
            [distinct[:1] - gaps[:1] / 2, distinct[:-1] + gaps / 2, distinct[-1:] + gaps[-1:] / 2]
        )
        indices, repeats = np.unique(
            distinct.searchsorted(np.quantile(known, QUANTILES, method="lower")), return_counts=True
        )
        # A value that fills a whole decile, such as a spend of 0, has a bin of its own.
        chosen = np.unique([0, *(indices + 1), *indices[repeats > 1], len(distinct)])
        return cls(
            kind=kind, name=name, edges=tuple(between[chosen].clip(-3.4e38, 3.4e38).tolist())
        )

    @property
    def bins(self) -> int:
        return len(self.edges) + 2
