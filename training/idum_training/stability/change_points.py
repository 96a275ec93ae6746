"""How far each earlier log still shows today's effect: a Bayesian search for change points.

For each gap between two periods, the regression in `period_regression` is fitted with a change
there: in the effect's level, its strength, and each feature's slope on it. Marginal likelihoods
then give the probability of each change, and of none.

A period's relevance is 1, less what the changes after it take away, each by its probability. A
large change takes all. A small one takes little, since old rows then still tell who responds.
"""

from itertools import product

import numpy as np
from scipy.special import softmax

from idum.arrays import Floats
from idum_training.data.log import Log
from idum_training.stability.period_regression import PeriodRegression

HAZARD = 0.03
"""The prior odds of a change between one period and the next."""
SIZES = (0.25, 1.0)
"""Changes are expected to be of about these sizes, as parts of the effect's root mean square."""
SLOPE_SHARES = (0.05, 0.6)
"""The part of a change's variance that is in the features' slopes. The rest is in its strength."""
STEADY = (2.0, 0.2)
"""The same two figures for the terms that never change."""
HALF_FADED = 0.15
"""A change whose mean square is this part of the effect's leaves earlier rows half their weight."""
SURE = 0.9
"""After a change that is so likely, later periods are searched for another."""


def relevance_of_periods(whole: Log, thinned: Log, seed: int) -> Floats:
    """[periods]: from 0 to 1, for each of a joined log's environments. The last has 1."""
    assert whole.environments is not None
    relevance = np.ones(len(whole.environments.names))
    regression = PeriodRegression.of(whole, thinned, seed)
    start = 0
    while regression and start < len(relevance) - 1:
        probability, lost = _changes(regression, start)
        taken = lost[::-1].cumsum()[::-1]  # From each period, by the gaps after it.
        relevance[:-1] *= 1 - np.pad(taken, (start, 0), "edge")
        if probability.sum() < SURE:
            break
        start += 1 + int(probability.argmax())
    return relevance.clip(0, 1)


def _changes(regression: PeriodRegression, start: int) -> tuple[Floats, Floats]:
    """For each gap after period `start`: the probability that the change is there, and that
    probability times the part of their weight that earlier rows would lose.
    """
    changing = 2 + regression.slopes
    gram = regression.gram[start:].sum(0)
    steady = np.linalg.inv(gram + np.diag(1 / _variances(regression, *STEADY)))
    shared = steady @ regression.score[start:].sum(0)
    kinds = [_variances(regression, *kind)[:changing] for kind in product(SIZES, SLOPE_SHARES)]
    squares = regression.effect_gram
    log_odds = []
    loses = []
    for gap in range(start + 1, len(regression.gram)):
        # The change is put on the later rows. What the shared terms can explain is taken out.
        later = regression.gram[gap:, :changing].sum(0)
        information = later[:, :changing] - later @ steady @ later.T
        score = regression.score[gap:, :changing].sum(0) - later @ shared
        for variances in kinds:
            covariance = np.linalg.inv(information + np.diag(1 / variances))
            change = covariance @ score
            occam = np.linalg.slogdet(covariance / variances)[1]
            log_odds.append((score @ change + occam) / 2 + np.log(HAZARD / len(kinds)))
            before = (shared - steady @ later.T @ change)[: len(squares)]
            after = before + np.pad(change, (0, len(before) - changing))
            effect = max(before @ squares @ before, after @ squares @ after)
            moved = np.sum(squares[:changing, :changing] * (covariance + np.outer(change, change)))
            loses.append(1 - 1 / (1 + (moved / (HALF_FADED * effect + 1e-12)) ** 3))
    probability = softmax([0, *log_odds])[1:].reshape(-1, len(kinds))
    return probability.sum(1), (probability * np.reshape(loses, probability.shape)).sum(1)


def _variances(regression: PeriodRegression, size: float, slope_share: float) -> Floats:
    """[columns]: each coefficient's prior variance."""
    shares = np.full(regression.score.shape[1], (1 - slope_share) / 2)
    shares[2 : 2 + regression.slopes] = slope_share / regression.slopes
    return shares * (size * regression.size) ** 2
