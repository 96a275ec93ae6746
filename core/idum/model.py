"""A trained model, ready to score and assign tables of users."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from idum.allocation import Allocation, Rule, allocate
from idum.allocation.permission import permitted_offers
from idum.allocation.rule import Amount, OfferCosts
from idum.bundle.files import Bundle
from idum.bundle.store import Store
from idum.errors import IdumError, quoted
from idum.scoring.scorer import Scorer, Scores
from idum.settings import Device, settings
from idum.tables import Source, Table
from idum.tables.ids import check_distinct, user_ids


def load(
    store: str | os.PathLike[str] | None = None,
    version: str | None = None,
    *,
    device: Device | None = None,
) -> Model:
    """The store's current model, or one `version`. `store` may also be one bundle's folder."""
    chosen = settings(store=store, device=device)
    return Model(Store(chosen.store).open(version), chosen.device)


class Model:
    """What `idum.load` and `idum_training.train` return."""

    def __init__(self, bundle: Bundle, device: Device = "cpu", threads: int = 0) -> None:
        self.manifest = bundle.manifest
        self.version: str = bundle.manifest.version
        self.path: Path = bundle.path
        self.scorer = Scorer(bundle, device, threads)

    def score(self, users: Source | Table, *, id: str | None = None) -> pl.DataFrame:
        """One row for each user, in order: the id, `baseline`, `uplift_<arm>`, `ood`."""
        return pl.concat(self.score_batches(users, id=id))

    def score_batches(
        self, users: Source | Table, *, id: str | None = None
    ) -> Iterator[pl.DataFrame]:
        """`score`, a batch at a time, for a file that is larger than memory."""
        for ids, scores in self._batches(users, id):
            yield beside(ids, scores.table(self.manifest))

    def assign(
        self,
        users: Source | Table,
        *,
        offers: OfferCosts | None = None,
        budget: Amount | None = None,
        top_k: int | None = None,
        value: float | None = None,
        id: str | None = None,
        force: bool = False,
    ) -> Allocation:
        """Hand out offers (an arm's name and its cost) under a budget, to the top k, or both.

        Offers of which the model showed no effect are refused, unless `force` is set.
        """
        rule = Rule.of(offers, budget, top_k, value, force)
        permitted_offers(self.manifest, rule)  # Any refusal comes before the scoring.

        ids, scores = self.scored(users, id)
        if ids is not None:
            check_distinct(ids)
        allocation = allocate(self.manifest, scores, tie_breakers(ids, len(scores.ood)), rule)
        return replace(allocation, assignments=beside(ids, allocation.assignments))

    def scored(self, users: Source | Table, id: str | None) -> tuple[pl.Series | None, Scores]:
        """The ids, and the scores as arrays."""
        ids, batches = zip(*self._batches(users, id), strict=True)
        return None if id is None else pl.concat(ids), Scores.joined(batches)

    def _batches(
        self, users: Source | Table, id: str | None
    ) -> Iterator[tuple[pl.Series | None, Scores]]:
        table = Table.of(users, id)
        column = None if id is None else table.column(id)
        self.scorer.encoder.settle_moment(table)
        for first_row, batch in table.batches():
            ids = None if column is None else user_ids(batch[column], first_row).rename(id or "")
            yield ids, self.scorer(self.scorer.encoder.frame(batch, first_row))


def tie_breakers(ids: pl.Series | None, users: int, first: int = 0) -> pl.Series:
    """Users with no id are told apart by their row number."""
    return pl.int_range(first, first + users, eager=True).cast(pl.String) if ids is None else ids


def beside(ids: pl.Series | None, results: pl.DataFrame) -> pl.DataFrame:
    """The results, with the ids as their first column."""
    if ids is None:
        return results
    if ids.name in results.columns:
        raise IdumError(f"The result has a column {quoted(ids.name)} too. Rename the id column.")
    return results.insert_column(0, ids)
