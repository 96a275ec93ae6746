"""The screen: which features a model should leave out, since their link to the effect is unstable.

`scores` makes a column of each feature, `moments` sums them up, and `followers` tests them.
"""

import numpy as np

from idum.arrays import Flags, Floats, Indices, Integers
from idum_training.data.log import Log
from idum_training.nuisance.estimates import Nuisance
from idum_training.stability.followers import followers
from idum_training.stability.moments import Moments
from idum_training.stability.scores import feature_scores

FEWEST_ROWS = 200
FEWEST_COMPARED = 20
MOST_ROWS = 300_000
REASON = (
    "it follows the effect, more closely in some environments than in others, "
    "so the link may not last"
)


def unstable_features(log: Log, nuisance: Nuisance, group: Integers) -> dict[str, str]:
    """Each unstable feature's name, and why. `group` [rows] is each row's environment."""
    log = log.without([log.roles.environment or ""])
    effects, weight = _any_offer(nuisance)
    if log.relevance is not None:
        weight = weight * log.relevance
    rows = _testable_rows(group, log.arm > 0, weight)
    if not log.features or len(np.unique(group[rows])) < 2:
        return {}
    users = np.ones(len(rows)) if log.inclusion is None else 1 / log.inclusion[rows]
    group, effects, weight = group[rows], effects[rows], weight[rows]
    scores = feature_scores(log.x[rows], log.categorical, group, effects, weight)
    moments = Moments.of(scores, group, users, effects, weight)
    return {log.features[j].name: REASON for j in followers(moments)}


def _any_offer(nuisance: Nuisance) -> tuple[Floats, Floats]:
    """The R-learner's target and weight [rows] for all the arms, as one, against control.

    The target is in units of the outcome's noise. A row whose arm was certain has a weight of 0.
    """
    offer = -nuisance.treatment_residual[:, 0]
    outcome = nuisance.outcome_residual / (nuisance.outcome_residual.std() or 1)
    effects = np.divide(outcome, offer, out=np.zeros(len(offer)), where=offer != 0)
    return effects, offer**2 * nuisance.correction


def _testable_rows(group: Integers, offered: Flags, weight: Floats) -> Indices:
    """A sample of the environments that are large enough, and that compare offers with control."""
    rows = np.sort(np.random.default_rng(0).permutation(len(group))[:MOST_ROWS])
    compared = [
        np.bincount(group[rows], (side & (weight > 0))[rows]) for side in (offered, ~offered)
    ]
    testable = (np.bincount(group[rows]) >= FEWEST_ROWS) & (np.min(compared, 0) >= FEWEST_COMPARED)
    return rows[testable[group[rows]]]
