"""A trained model, ready to score and assign tables of users."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from idum.allocation import Allocation, Rule, allocate
from idum.allocation.conditions import TableFields
from idum.allocation.limits import Restrictions, Standing
from idum.allocation.permission import permitted_offers
from idum.allocation.rule import RuleParts
from idum.allocation.screening import FieldsSeen, check_fields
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


@dataclass(frozen=True)
class ScoredUsers:
    """A table's users as arrays, and how a rule's conditions fall for them."""

    ids: pl.Series | None
    scores: Scores
    standing: Standing
    seen: list[FieldsSeen]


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
        for ids, scores, _ in self._batches(users, id):
            yield beside(ids, scores.table(self.manifest))

    def assign(
        self,
        users: Source | Table,
        *,
        terms: Rule | Mapping[str, Any] | None = None,
        id: str | None = None,
        **parts: Unpack[RuleParts],
    ) -> Allocation:
        """Hand out `offers` (an arm's name and its cost) under a `budget`, to the `top_k`, or both.

        `value`, `eligible`, `limits` and `min_return` are as in a rule's JSON. `terms` is a whole
        rule, whose fields the other arguments override. Offers of which the model showed no effect
        are refused, unless `force` is set.
        """
        rule = Rule.given(terms, **parts)
        permitted_offers(self.manifest, rule)  # Any refusal comes before the scoring.

        scored = self.scored(users, id, rule)
        check_fields(rule, scored.seen)
        if scored.ids is not None:
            check_distinct(scored.ids)
        keyed = tie_breakers(scored.ids, len(scored.scores.ood))
        allocation = allocate(self.manifest, scored.scores, keyed, rule, scored.standing)
        return replace(allocation, assignments=beside(scored.ids, allocation.assignments))

    def scored(
        self, users: Source | Table, id: str | None, rule: Restrictions | None = None
    ) -> ScoredUsers:
        """Every user at once, in one reading of the table."""
        rule = rule or Restrictions()
        batches = (
            (ids, scores, rule.standing(fields), FieldsSeen.of(rule, fields))
            for ids, scores, fields in self._batches(users, id)
        )
        ids, scores, standings, seen = zip(*batches, strict=True)
        whole = None if id is None else pl.concat(ids)
        return ScoredUsers(whole, Scores.joined(scores), Standing.joined(standings), list(seen))

    def _batches(
        self, users: Source | Table, id: str | None
    ) -> Iterator[tuple[pl.Series | None, Scores, TableFields]]:
        table = Table.of(users, id)
        column = None if id is None else table.column(id)
        self.scorer.encoder.settle_moment(table)
        for first_row, batch in table.batches():
            ids = None if column is None else user_ids(batch[column], first_row).rename(id or "")
            scores = self.scorer(self.scorer.encoder.frame(batch, first_row))
            yield ids, scores, TableFields(batch, first_row)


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
