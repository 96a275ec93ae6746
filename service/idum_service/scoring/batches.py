"""The work behind /uplift and /assign: score each user, and answer in the request's order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from idum.allocation import Rule, allocate
from idum.arrays import Matrix
from idum.bundle.manifest import Manifest
from idum.drift.feed import FeedCheck
from idum.errors import IdumError
from idum.scoring.scorer import Scorer, Scores
from idum.tables.ids import check_distinct
from idum_service.features.store import FeatureStore
from idum_service.monitoring import metrics
from idum_service.monitoring.drift_windows import Monitor
from idum_service.scoring.encoding import Encoded, encode_each
from idum_service.scoring.users import Users


class LoadedModel:
    """A model in use. Whoever it scores counts towards drift, except in a dry run."""

    def __init__(self, scorer: Scorer, monitor: Monitor) -> None:
        self.scorer, self.monitor = scorer, monitor
        self.feed = FeedCheck(scorer)

    def score(self, matrices: Sequence[Matrix], counted: bool = True) -> Scores:
        encoder = self.scorer.encoder
        matrix = (
            matrices[0] if len(matrices) == 1 else np.concatenate(matrices or [encoder.matrix([])])
        )
        scores = self.scorer(matrix)
        if counted:
            metrics.count_scored(scores, encoder.unseen(matrix))
            self.monitor.observe(matrix, scores)
        return scores


@dataclass(slots=True)
class Uplifts:
    """One request's share of a batch's scores."""

    manifest: Manifest
    encoded: Encoded
    scores: Scores
    rows: slice

    def results(self) -> list[dict[str, Any]]:
        scores, rows, arms, ids = self.scores, self.rows, self.manifest.arms, self.encoded.users.ids
        results: list[dict[str, Any]] = [
            {"id": ids[i], "baseline": baseline, "uplift": dict(zip(arms, each)), "ood": ood}  # noqa: B905
            for i, baseline, each, ood in zip(  # noqa: B905
                self.encoded.places,
                scores.baseline[rows].tolist(),
                scores.uplift[rows].tolist(),
                scores.ood[rows].tolist(),
            )
        ]
        if refusals := self.encoded.refusals:
            scored = iter(results)
            results = [
                {"id": id, **refusals[i]} if i in refusals else next(scored)
                for i, id in enumerate(ids)
            ]
        if None in ids:
            for result in results:
                if result["id"] is None:
                    del result["id"]
        return results

    def table(self) -> pl.DataFrame:
        return _in_order(self.encoded, self.scores[self.rows].table(self.manifest.arms))


def uplift(
    requests: Sequence[Users], serving: LoadedModel, store: FeatureStore
) -> list[Uplifts | IdumError]:
    """Requests that wait together share one lookup and one scoring. A bad one fails alone."""
    encoded = encode_each(requests, serving.scorer.encoder, store)
    scores = serving.score([done.matrix for done in encoded if isinstance(done, Encoded)])
    answers: list[Uplifts | IdumError] = []
    end = 0
    for done in encoded:
        if isinstance(done, Encoded):
            start, end = end, end + len(done.places)
            answers.append(Uplifts(serving.scorer.manifest, done, scores, slice(start, end)))
        else:
            answers.append(done)
    return answers


def assign(
    users: Users, rule: Rule, serving: LoadedModel, store: FeatureStore
) -> tuple[dict[str, Any], pl.DataFrame]:
    """The totals, and a row for each user."""
    manifest = serving.scorer.manifest
    rule.offers_for(manifest.arms)  # A misspelt arm is refused before any scoring.
    # NUL is in no id, so a user without one cannot collide with a user who has one.
    ids = [id or f"\0{i}" for i, id in enumerate(users.ids)]
    check_distinct(ids)
    (encoded,) = encode_each([users], serving.scorer.encoder, store)
    if isinstance(encoded, IdumError):
        raise encoded
    scores = serving.score([encoded.matrix])
    allocation = allocate(manifest, scores, [ids[i] for i in encoded.places], rule)
    rows = _in_order(encoded, allocation.assignments)
    error = rows.drop_in_place("error")
    if encoded.refusals:
        rows = rows.with_columns(pl.col("cost").fill_null(0), pl.col("reason").fill_null(error))
    return allocation.summary(), rows


def _in_order(encoded: Encoded, scored: pl.DataFrame) -> pl.DataFrame:
    """`id`, the columns of `scored`, then the `error` and `detail` of those who have no row."""
    ids, refusals = encoded.users.ids, encoded.refusals
    nothing = pl.Series([None], dtype=pl.String).new_from_index(0, len(ids))
    extra = [nothing.alias("error"), nothing.alias("detail")]
    if refusals:
        rows = iter(range(len(scored)))
        places = [None if i in refusals else next(rows) for i in range(len(ids))]
        scored = scored.select(pl.all().gather(pl.Series(places, dtype=pl.Int64)))
        for column in extra:
            column.scatter(list(refusals), [r.get(column.name) for r in refusals.values()])
    return pl.DataFrame([pl.Series("id", ids, pl.String), *scored, *extra])
