"""The work behind /uplift and /assign: encode the users, run the model, and allocate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from idum.allocation import Allocation, Rule, allocate
from idum.allocation.screening import FieldsSeen, check_fields
from idum.arrays import Matrix
from idum.drift.feed import FeedCheck
from idum.errors import IdumError
from idum.scoring.scorer import Scorer, Scores
from idum.tables.ids import check_distinct
from idum_service.features.store import FeatureStore
from idum_service.monitoring import metrics
from idum_service.monitoring.drift_windows import Monitor
from idum_service.scoring.encoding import Encoded, encode_each
from idum_service.scoring.results import Uplifts, in_request_order
from idum_service.scoring.users import Users


class LoadedModel:
    """A model that is ready to score, with the checks that watch its input."""

    def __init__(self, scorer: Scorer, monitor: Monitor) -> None:
        self.scorer = scorer
        self.monitor = monitor
        self.feed = FeedCheck(scorer)

    def score(self, matrices: Sequence[Matrix], counted: bool = True) -> Scores:
        """Score all the rows in one call. If `counted`, they go into drift and the metrics."""
        encoder = self.scorer.encoder
        matrix = (
            matrices[0] if len(matrices) == 1 else np.concatenate(matrices or [encoder.matrix([])])
        )
        scores = self.scorer(matrix)
        if counted:
            metrics.count_scored(scores, encoder.unseen(matrix))
            self.monitor.observe(matrix, scores)
        return scores


def uplift(
    requests: Sequence[Users], model: LoadedModel, store: FeatureStore
) -> list[Uplifts | IdumError]:
    """Requests that wait together share one lookup and one scoring. A bad one fails alone."""
    encoded = encode_each(requests, model.scorer.encoder, store)
    scores = model.score([done.matrix for done in encoded if isinstance(done, Encoded)])
    results: list[Uplifts | IdumError] = []
    end = 0
    for done in encoded:
        if isinstance(done, Encoded):
            start = end
            end += len(done.indices)
            results.append(Uplifts(model.scorer.manifest, done, scores, slice(start, end)))
        else:
            results.append(done)
    return results


def assign(users: Users, rule: Rule, model: LoadedModel, store: FeatureStore) -> Allocation:
    """Allocate offers under a rule. `assignments` has a row for every user, scored or not."""
    manifest = model.scorer.manifest
    rule.scopes_for(manifest)  # A misspelt arm is refused before any scoring.
    # NUL is in no id, so a user without one cannot collide with a user who has one.
    ids = [id or f"\0{i}" for i, id in enumerate(users.ids)]
    check_distinct(ids)
    encoded = sole_result(encode_each([users], model.scorer.encoder, store))
    standing = rule.unconditioned(len(encoded.indices))
    if rule.named_fields and encoded.indices:
        fields = encoded.fields()
        check_fields(rule, [FieldsSeen.of(rule, fields)])
        standing = rule.standing(fields)
    scores = model.score([encoded.matrix])
    allocation = allocate(manifest, scores, [ids[i] for i in encoded.indices], rule, standing)
    rows = in_request_order(encoded, allocation.assignments)
    error = rows.drop_in_place("error")
    if encoded.refusals:
        rows = rows.with_columns(pl.col("cost").fill_null(0), pl.col("reason").fill_null(error))
    return replace(allocation, assignments=rows)


def sole_result[Result](results: Sequence[Result | Exception]) -> Result:
    """The result of a batch of one request. If that is an error, it is raised."""
    (result,) = results
    if isinstance(result, Exception):
        raise result
    return result
