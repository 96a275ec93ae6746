"""What every simulated world returns, and the last step that they share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from idum.arrays import Floats, Integers

WEEKS = 6
CONTROL = "none"


@dataclass(frozen=True)
class SimulatedLog:
    """A log (`user_id`, `week`, features, `coupon`, `bought`) and, apart from it, the truth."""

    log: pl.DataFrame
    truth: pl.DataFrame
    """`user_id`, `baseline` and `uplift_<arm>`: what a perfect model would score."""


def record(
    features: Mapping[str, ArrayLike | pl.Series],
    week: Integers,
    arms: Sequence[str],
    given: Integers,
    buy_probability: Floats,
    uniform_draw: Floats,
) -> SimulatedLog:
    """Write the log. A user buys if `uniform_draw` is below their probability under the arm
    `given`.

    `buy_probability` is [users, 1 + arms], control first; `given` indexes its columns.
    """
    rows = np.arange(len(given))
    ids = "u" + pl.Series("user_id", rows).cast(pl.String)
    log = pl.DataFrame(
        {
            "user_id": ids,
            "week": week + 1,
            **features,
            "coupon": pl.Series([CONTROL, *arms]).gather(given),
            "bought": (uniform_draw < buy_probability[rows, given]).astype(np.int8),
        },
        nan_to_null=True,
    )
    uplifts = {
        f"uplift_{arm}": buy_probability[:, i] - buy_probability[:, 0]
        for i, arm in enumerate(arms, 1)
    }
    return SimulatedLog(
        log, pl.DataFrame({"user_id": ids, "baseline": buy_probability[:, 0], **uplifts})
    )
