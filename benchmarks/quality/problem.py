"""A log to learn from, and users to be judged on."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class Problem:
    """Every table has the features, `t` (0 or 1) and `y`; `truth` too where it is known."""

    train: pl.DataFrame
    tests: dict[str, pl.DataFrame]
    environment: str | None = None
    randomised: bool = False

    @property
    def declared(self) -> bool | None:
        """What a user would answer, if asked how the offers were given out."""
        return None if self.randomised else False

    @property
    def features(self) -> list[str]:
        return [c for c in self.train.columns if c not in ("t", "y", "truth", self.environment)]
