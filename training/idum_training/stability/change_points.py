"""How far each earlier log still shows today's effect: a Bayesian search for change points.

The outcome's residual is regressed on the treatment's, as in the R-learner. Trees fitted to all the
logs together give the effect a flexible shape that they share, so a log is not thought to differ
merely because it tried its offers on other users. For each gap between two logs, the regression is
then fitted with a change there: in the effect's level, its strength, and each feature's slope on
it. Marginal likelihoods give the probability of each change, and of none (Smith, Biometrika, 1975).

A log's relevance is 1, less what the changes after it take away, each by its probability. A large
change takes all. A small one takes little, since old rows then still tell who responds.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import softmax

from idum.arrays import Floats, Integers
from idum_training.data.log import Log
from idum_training.models.inputs import Inputs
from idum_training.nuisance.estimates import Nuisance
from idum_training.nuisance.r_loss import fit_constant_effects
from idum_training.nuisance.trees import cross_fit

HAZARD = 0.03
"""The prior odds of a change between one log and the next."""
SIZES = (0.25, 1.0)
"""Changes are expected to be of about these sizes, as parts of the effect's root mean square."""
SLOPE_SHARES = (0.05, 0.6)
"""The part of a change's variance that is in the features' slopes. The rest is in its strength."""
HALF_FADED = 0.15
"""A change whose mean square is this part of the effect's leaves earlier rows half their weight."""
SURE = 0.9
"""After a change that is so likely, later logs are searched for another."""
MOST_COLUMNS = 150
KNOTS = (0.25, 0.5, 0.75, 0.9)


def relevance_of_periods(log: Log, nuisance: Nuisance, fold: Integers, seed: int) -> Floats:
    """[periods]: from 0 to 1, for each of a joined log's environments. The last has 1."""
    assert log.environments is not None
    periods = len(log.environments.names)
    regression = _Regression.of(log, nuisance, fold, seed)
    relevance = np.ones(periods)
    start = 0
    while regression and start < periods - 1:
        probability, lost = regression.changes(start)
        surest = start + 1 + int(probability.argmax())
        # The gap before period c + 1 takes from period c and from all before it.
        taken = lost[::-1].cumsum()[::-1]
        relevance[: periods - 1] *= 1 - np.append(np.full(start, taken[0]), taken)
        if probability.sum() < SURE:
            break
        start = surest
    return relevance.clip(0, 1)


@dataclass(frozen=True)
class _Regression:
    """Each period's normal equations, in units of its noise.

    The columns are the level, the strength, the features' slopes, and then those that never change.
    """

    gram: Floats
    """[periods, columns, columns]"""
    score: Floats
    """[periods, columns]"""
    slopes: int
    size: float
    """The effect's root mean square."""

    @classmethod
    def of(cls, log: Log, nuisance: Nuisance, fold: Integers, seed: int) -> "_Regression | None":
        """None if no two periods have evidence of an effect."""
        assert log.environments is not None
        period = log.environments.group
        telling = np.abs(nuisance.treatment_residual).sum(1) > 0
        if len(np.unique(period[telling])) < 2:
            return None
        root = np.sqrt(nuisance.correction[telling])
        treatment = nuisance.treatment_residual[telling, 1:] * root[:, None]
        outcome = nuisance.outcome_residual[telling] * root
        outcome = outcome.clip(*np.quantile(outcome, [0.001, 0.999]))
        if not outcome.any():
            return None
        outcome /= np.sqrt(np.mean(outcome**2))
        x = log.x[telling]
        period = period[telling]

        dose = treatment @ _strengths(outcome, treatment)
        effect = _shared_effect(x, log.categorical, outcome, dose, fold[telling], seed)
        mean = np.average(effect, weights=dose**2)
        spread = np.sqrt(np.average((effect - mean) ** 2, weights=dose**2))
        size = max(float(np.hypot(mean, spread)), 2 / float(np.linalg.norm(dose)))
        inputs = Inputs(x, log.categorical).of(x).numpy().astype(np.float64)
        leading = np.argsort(-np.abs((effect - effect.mean()) @ inputs), kind="stable")
        inputs = inputs[:, leading[:MOST_COLUMNS]]
        curve = [np.maximum(effect - knot, 0) / size for knot in np.quantile(effect, KNOTS)]
        shape = np.column_stack([np.ones(len(x)), effect / size])
        changing = dose[:, None] * np.hstack([shape, inputs])
        by_arm = (treatment[:, :, None] * np.column_stack([shape, *curve])[:, None]).reshape(
            len(x), -1
        )
        columns = np.hstack([changing, by_arm])

        unit = np.arange(len(x)) if log.unit is None else log.unit[telling]
        grams, scores = [], []
        for each in range(len(log.environments.names)):
            rows = period == each
            terms = (dose * (outcome - dose * effect))[rows]
            # Rows of one cluster err together, and a short period may have had no buyer by luck.
            noise = max(np.sum(np.bincount(unit[rows], terms) ** 2), terms @ terms)
            noise = (noise + 5) / (dose[rows] @ dose[rows] + 5)
            grams.append(columns[rows].T @ columns[rows] / noise)
            scores.append(columns[rows].T @ outcome[rows] / noise)
        return cls(np.array(grams), np.array(scores), inputs.shape[1], size)

    def changes(self, start: int) -> tuple[Floats, Floats]:
        """For each gap after period `start`: the probability that the change is there, and that
        probability times the part of their weight that earlier rows would lose.
        """
        changing = slice(2 + self.slopes)
        gram = self.gram[start:].sum(0)
        steady = np.linalg.inv(gram + np.diag(1 / self._variances(2.0, 0.2, len(gram))))
        shared = steady @ self.score[start:].sum(0)
        kinds = [self._variances(*kind, changing.stop) for kind in product(SIZES, SLOPE_SHARES)]
        log_odds, loses = [], []
        for gap in range(start + 1, len(self.gram)):
            # The change is put on the later rows. What the shared terms can explain is taken out.
            later = self.gram[gap:, changing].sum(0)
            information = later[:, changing] - later @ steady @ later.T
            score = self.score[gap:, changing].sum(0) - later @ shared
            for variances in kinds:
                covariance = np.linalg.inv(information + np.diag(1 / variances))
                change = covariance @ score
                occam = np.linalg.slogdet(covariance / variances)[1]
                log_odds.append((score @ change + occam) / 2 + np.log(HAZARD / len(kinds)))
                before = shared - steady @ later.T @ change
                after = before + np.pad(change, (0, len(before) - len(change)))
                effect = max(before @ gram @ before, after @ gram @ after)
                moved = np.sum(gram[changing, changing] * (covariance + np.outer(change, change)))
                loses.append(1 - 1 / (1 + (moved / (HALF_FADED * effect + 1e-9)) ** 3))
        probability = softmax([0, *log_odds])[1:].reshape(-1, len(kinds))
        return probability.sum(1), (probability * np.reshape(loses, probability.shape)).sum(1)

    def _variances(self, size: float, slope_share: float, columns: int) -> Floats:
        """[columns]: each coefficient's prior variance."""
        shares = np.full(columns, (1 - slope_share) / 2)
        shares[2 : 2 + self.slopes] = slope_share / self.slopes
        return shares * (size * self.size) ** 2


def _strengths(outcome: Floats, treatment: Floats) -> Floats:
    """[arms]: how strong each arm is beside the others, drawn towards 1."""
    effects = fit_constant_effects(outcome[:, None], treatment, np.ones(len(outcome)))[0][:, 0]
    information = (treatment**2).sum(0)
    mean = float(information @ effects / information.sum())
    trust = information * mean**2 / (information * mean**2 + 8)
    return 1 + trust * (effects / (mean or 1) - 1)


def _shared_effect(
    x: Floats, categorical: list[bool], outcome: Floats, dose: Floats, fold: Integers, seed: int
) -> Floats:
    """[rows]: out-of-fold, from trees that do not know which log a row is from."""
    weight = dose**2 / np.mean(dose**2)
    target = np.divide(outcome, dose, out=np.zeros(len(dose)), where=np.abs(dose) > 1e-9)
    forest = cross_fit(
        x,
        target,
        fold,
        categorical=categorical,
        weight=weight,
        most_rounds=100,
        min_sum_hessian_in_leaf=100.0,
        num_leaves=6,
        seed=seed,
    )
    return forest.out_of_fold(x, fold)
