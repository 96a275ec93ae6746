"""What the service hands to training: every campaign's closed decisions, as logs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import polars as pl

from idum.arrays import Flags, Floats, Integers
from idum.tables.export_columns import DECIDED, DISCOUNT, PREFIX, chance_column

USER, OFFER, OUTCOME = (PREFIX + name for name in ("user", "offer", "outcome"))
DEFAULT_NAMES = {"id": "id", "treatment": "offer", "outcome": "outcome", "control": "none"}
"""For a campaign that has no model, and so no log to take names from."""


@dataclass(frozen=True)
class CampaignLog:
    """One campaign's decisions whose outcome is final. Deleted users are not among them."""

    name: str
    rows: pl.DataFrame
    """Every field that was sent; `USER`; `OFFER`, null for none; `OUTCOME`; each offer's chance;
    when it was decided; and `DISCOUNT`, if the campaign knows what any offer really cost."""
    costs: Mapping[str, float]
    """The size of each offer, if all are amounts or all are percentages. Otherwise empty."""
    model: str
    """The version that decided. Empty if there was none."""
    outcome: str
    outcome_kind: Literal["binary", "amount"]
    lower_is_better: bool = False
    in_percent: bool = False
    """`costs` are percentages."""

    @property
    def offers(self) -> list[str]:
        """Their names."""
        start = chance_column("")
        chances = [name.removeprefix(start) for name in self.rows.columns if name.startswith(start)]
        return list(self.costs) or chances

    @property
    def discounts(self) -> Floats | None:
        """[rows]: what each user's offer really cost, and NaN where that is not known."""
        if DISCOUNT not in self.rows.columns:
            return None
        return self.rows[DISCOUNT].cast(pl.Float64).to_numpy()

    @property
    def decided(self) -> Integers:
        """[rows]: when each was decided, in milliseconds since 1970."""
        return self.rows[DECIDED].dt.epoch("ms").to_numpy()


@dataclass(frozen=True)
class History:
    """What a ledger has to teach."""

    logs: Sequence[CampaignLog] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The other campaigns, each with the reason."""
    erased: Callable[[pl.Series], Flags] = lambda ids: np.zeros(len(ids), bool)
    """Which of these canonical ids are of users who were deleted."""
    erasures: int = 0
    """How many users were."""
