"""Tell a broken feed from a change of audience, in the features that a model depends on.

A segment, such as lapsed users, has values that training saw, in other proportions. A broken feed
has values that it did not: beyond the range, unknown, missing, or those of another column.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from idum.arrays import Flags, Floats, Matrix
from idum.bundle.drift_reference import DEPENDS, MOVES
from idum.features.schema import Feature
from idum.scoring.scorer import Scorer

MOST_WATCHED = 32
COUNTED_USERS, TRIED_USERS = 1_000, 40
"""Samples of a large batch: for the bins, and of those out of distribution for the graph."""
FEWEST_USERS = 50
CERTAIN = 4.5
"""Standard errors."""
SOME = 0.1
"""A share of users that is no accident, where training had about none."""
FAR_OLDER_DAYS = 180
# After a feature's bins, the shares of users for whom each of these holds:
MISSING, ODD, SWAPPED, FAR_OLDER = range(-4, 0)


@dataclass(frozen=True)
class Signs:
    """What some users show of their feed."""

    check: FeedCheck
    shares: Floats
    """[watched features, signs]"""

    @classmethod
    def pooled(cls, parts: Sequence[Signs], users: Sequence[int]) -> Signs:
        return cls(parts[0].check, np.average([part.shares for part in parts], 0, users))


class FeedCheck:
    """Finds values that training never saw, in the features that one model depends on."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self.model = scorer.manifest.version
        features = scorer.manifest.features
        channels = scorer.manifest.drift[: len(features)]
        dependence = np.array([channel.dependence for channel in channels])
        numeric = np.array([feature.kind == "number" for feature in features])
        # A number beyond its range moves predictions about twice as far as shuffling it does.
        matters = dependence >= np.where(numeric, MOVES, DEPENDS)
        ranked = np.argsort(-dependence, kind="stable")
        self._watched = ranked[matters[ranked]][:MOST_WATCHED]
        self._names = [features[j].name for j in self._watched]
        self._numeric = numeric[self._watched]
        self._typical = np.array([_typical(feature) for feature in features], np.float32)
        self._partners = ranked[numeric[ranked]][: 2 * MOST_WATCHED]
        self._lowest = np.where(numeric, [min(c.edges, default=np.nan) for c in channels], np.nan)
        self._highest = np.where(numeric, [max(c.edges, default=np.nan) for c in channels], np.nan)
        self._complete = numeric & np.array([not feature.optional for feature in features])
        self._oldest = np.array([_oldest(features[j]) for j in self._watched])

        width = max((len(channels[j].edges) for j in self._watched if numeric[j]), default=1)
        self._edges = np.full((len(self._watched), width), np.inf, np.float32)
        self._usual = np.zeros((len(self._watched), width + 1 - MISSING))
        self._unseen = np.zeros(self._usual.shape, bool)
        for row, j in enumerate(self._watched):
            edges = channels[j].edges
            (*counts, gaps) = channels[j].counts
            if not numeric[j]:  # Only known or "other".
                edges = edges[-1:]
                counts = [sum(counts[:-1]), counts[-1]]
            self._edges[row, : len(edges)] = edges
            self._usual[row, [*range(len(counts)), MISSING]] = [*counts, gaps]
            self._unseen[row, [0, len(edges), MISSING]] = numeric[j], True, dependence[j] >= DEPENDS
        self._usual /= self._usual.sum(1, keepdims=True)
        self._starts = np.arange(len(self._watched)) * self._usual.shape[1]

    def signs(self, matrix: Matrix, ood: Flags) -> Signs:
        """The graph is asked again only about users who are out of distribution."""
        values = _sample(matrix, COUNTED_USERS)[:, self._watched]
        bins = (values[:, :, None] > self._edges).sum(2)
        bins[np.isnan(values)] = self._usual.shape[1] + MISSING
        counts = np.bincount((bins + self._starts).ravel(), minlength=self._usual.size)
        counts = counts.reshape(self._usual.shape)
        counts[:, FAR_OLDER] = (values > self._oldest).sum(0)
        shares = counts / max(len(values), 1)
        if self._names and ood.any():
            users = _sample(matrix[ood], TRIED_USERS)
            shares[:, ODD] = ood.mean() * self._odd(users).mean(0)
            shares[:, SWAPPED] = ood.mean() * self._swapped(users).mean(0)
        return Signs(self, shares)

    def broken(self, shares: Floats, users: float) -> list[str]:
        """The features whose feed looks broken, the most depended on first."""
        if users < FEWEST_USERS:
            return []
        now, then = ((each * self._unseen).sum(1) for each in (shares, self._usual))
        failed = now - then > np.maximum(
            (1 - then) / 2, CERTAIN * np.sqrt(then * (1 - then) / users)
        )
        if shares[:, ODD:].max(initial=0) >= SOME:
            moved = np.abs(shares - self._usual)[:, :ODD].sum(1) / 2
            # Zeros are zeros in any unit, so the commonest bin's users need not move.
            most_moved = moved > (1 - self._usual.max(1)) / 2
            failed |= self._numeric & most_moved & (shares[:, ODD] >= np.maximum(SOME, moved / 2))
            failed |= (shares[:, SWAPPED] >= SOME) & (moved > SOME + 2 / np.sqrt(users))
            failed |= shares[:, FAR_OLDER] >= SOME
        return [self._names[row] for row in np.flatnonzero(failed)]

    def _odd(self, users: Matrix) -> Flags:
        """[users, watched]: this value alone would put a typical user out of distribution."""
        trials = np.tile(self._typical, (len(users), len(self._watched), 1))
        trials[:, np.arange(len(self._watched)), self._watched] = users[:, self._watched]
        ood = self._scorer(np.vstack([self._typical, *trials])).ood
        return ood[1:].reshape(len(users), -1) & ~ood[0]

    def _swapped(self, users: Matrix) -> Flags:
        """[users, watched]: swapping it, to mend an impossible number, makes them ordinary."""
        impossible = (users < self._lowest) | (users > self._highest)
        impossible |= np.isnan(users) & self._complete
        swapped = np.zeros(users.shape, bool)
        if len(suspects := np.flatnonzero(impossible.any(1))):
            # One trial for each suspect and each number that theirs may have changed places with.
            user = suspects.repeat(len(self._partners))
            one = impossible.argmax(1)[user]
            other = np.tile(self._partners, len(suspects))
            trials = users[user]
            trials[np.arange(len(user)), one] = users[user, other]
            trials[np.arange(len(user)), other] = users[user, one]
            mended = ~self._scorer(trials).ood
            swapped[user[mended], one[mended]] = swapped[user[mended], other[mended]] = True
        return swapped[:, self._watched]


def _typical(feature: Feature) -> float:
    if feature.ageing:
        return feature.ageing.median
    return feature.example if isinstance(feature.example, float) else 0.0


def _oldest(feature: Feature) -> float:
    """Ages beyond this come of dates that were taken at another time than was thought."""
    return feature.ageing.ages[-1] + FAR_OLDER_DAYS if feature.ageing else np.inf


def _sample(matrix: Matrix, most: int) -> Matrix:
    if len(matrix) <= most:
        return matrix
    return matrix[np.random.default_rng(0).choice(len(matrix), most, replace=False)]
