"""A request's scores in the order of its users, including those who could not be scored."""

from dataclasses import dataclass
from typing import NotRequired, TypedDict

import polars as pl

from idum.bundle.arms import scored_arms
from idum.bundle.manifest import Manifest
from idum.scoring.scorer import Scores
from idum_service.scoring.encoding import Encoded, RefusalCode


class ScoredUser(TypedDict):
    """The outcome expected with no offer, and what each arm adds to it.

    `cost` is the discount that each arm is expected to cost, where the model has learnt that.
    `ood` is true for a user who is out of distribution: unlike those that the model learnt from.
    """

    id: NotRequired[str]
    baseline: float
    uplift: dict[str, float]
    cost: NotRequired[dict[str, float]]
    ood: bool


class UnscoredUser(TypedDict):
    """A user whose stored features are absent, too old or unreadable."""

    id: str
    error: RefusalCode
    detail: NotRequired[str]


UpliftResult = ScoredUser | UnscoredUser


@dataclass(slots=True)
class Uplifts:
    """One request's share of a batch's scores."""

    manifest: Manifest
    encoded: Encoded
    scores: Scores
    """Of the whole batch."""
    rows: slice
    """Those of `scores` that are this request's."""

    def results(self) -> list[UpliftResult]:
        """A record for each user."""
        ids = self.encoded.users.ids
        indices = self.encoded.indices
        # Filled an arm at a time, which takes half as long as a user at a time.
        uplifts: list[dict[str, float]] = [{} for _ in indices]
        arms = scored_arms(self.manifest)
        scores = self.scores
        if arms != self.manifest.arms:
            columns = scores[self.rows].for_arms(self.manifest, arms).uplift.T.tolist()
        else:
            columns = scores.uplift[self.rows].T.tolist()
        for arm, column in zip(arms, columns, strict=True):
            for uplift, value in zip(uplifts, column, strict=True):
                uplift[arm] = value
        baselines = scores.baseline[self.rows].tolist()
        oods = scores.ood[self.rows].tolist()
        results: list[UpliftResult] = [
            {"id": ids[i] or "", "baseline": baseline, "uplift": uplift, "ood": ood}
            for i, baseline, uplift, ood in zip(indices, baselines, uplifts, oods, strict=True)
        ]
        if scores.cost is not None:
            costs = (
                scores[self.rows].for_arms(self.manifest, arms).costs_by_arm(self.manifest, arms)
            )
            by_user = zip(*(column.tolist() for column in costs.values()), strict=True)
            for result, row in zip(results, by_user, strict=True):
                result["cost"] = dict(zip(costs, row, strict=True))  # type: ignore[typeddict-unknown-key]
        if refusals := self.encoded.refusals:
            scored = iter(results)
            results = [
                {"id": id or "", **refusals[i]} if i in refusals else next(scored)
                for i, id in enumerate(ids)
            ]
        if None in ids:
            for result in results:
                if not result["id"]:
                    del result["id"]  # type: ignore[misc]  # Only a scored user can lack one.
        return results

    def table(self) -> pl.DataFrame:
        """A row for each user."""
        return in_request_order(self.encoded, self.scores[self.rows].table(self.manifest))


def in_request_order(encoded: Encoded, scored: pl.DataFrame) -> pl.DataFrame:
    """`id`, the columns of `scored`, then the `error` and `detail` of those who have no row."""
    ids = encoded.users.ids
    nulls = pl.Series([None], dtype=pl.String).new_from_index(0, len(ids))
    extra = [nulls.alias("error"), nulls.alias("detail")]
    if refusals := encoded.refusals:
        rows = iter(range(len(scored)))
        row_of_user = [None if i in refusals else next(rows) for i in range(len(ids))]
        scored = scored.select(pl.all().gather(pl.Series(row_of_user, dtype=pl.Int64)))
        extra[0].scatter(list(refusals), [refusal["error"] for refusal in refusals.values()])
        extra[1].scatter(list(refusals), [refusal.get("detail") for refusal in refusals.values()])
    return pl.DataFrame([pl.Series("id", ids, pl.String), *scored, *extra])
