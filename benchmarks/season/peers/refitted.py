"""Peers that are fitted afresh each week, on the last `memory` weeks or on all."""

from collections import deque
from functools import partial

import numpy as np

from idum.arrays import Floats, Integers


class Refitted:
    def __init__(self, memory: int | None) -> None:
        self.weeks: deque[tuple[Floats, Integers, Integers]] = deque(maxlen=memory)

    def learn(self, features: Floats, arm: Integers, bought: Integers) -> None:
        self.weeks.append((features, arm, bought))

    def remembered(self) -> list[np.ndarray]:
        return [np.concatenate(column) for column in zip(*self.weeks, strict=True)]


class CausalML(Refitted):
    """The X-learner on LightGBM. The S-learner earned less.

    It weighs its model of the recipients' effects by 1 - propensity, which is nearly 1 here. So
    its other model is only a mean.
    """

    def uplift(self, features: Floats, offers: int) -> Floats:
        from causalml.inference.meta import BaseXRegressor
        from lightgbm import LGBMRegressor
        from sklearn.dummy import DummyRegressor

        trees = partial(LGBMRegressor, n_estimators=60, max_bin=31, n_jobs=1, verbose=-1)
        model = BaseXRegressor(
            control_outcome_learner=trees(num_leaves=8, min_child_samples=40),
            treatment_outcome_learner=DummyRegressor(),
            control_effect_learner=DummyRegressor(),
            treatment_effect_learner=trees(num_leaves=4, min_child_samples=60, learning_rate=0.06),
        )
        seen, arm, bought = self.remembered()
        chances = {each: np.mean(arm == each) for each in np.unique(arm[arm > 0])}
        model.fit(seen, treatment=arm, y=bought, p=_for_all(chances, len(seen)))
        uplift = np.zeros((len(features), offers))
        uplift[:, model.t_groups - 1] = model.predict(features, p=_for_all(chances, len(features)))
        return uplift


def _for_all(chances: dict[int, float], rows: int) -> dict[int, Floats]:
    return {arm: np.full(rows, chance) for arm, chance in chances.items()}


class LinTS(Refitted):
    """MABWiser's Thompson sampling: a ridge regression for each arm, drawn anew for each user."""

    def __init__(self, memory: int | None, alpha: float, l2_lambda: float) -> None:
        super().__init__(memory)
        self.alpha = alpha
        self.l2_lambda = l2_lambda

    def uplift(self, features: Floats, offers: int) -> Floats:
        from mabwiser.mab import MAB, LearningPolicy

        seen, arm, bought = self.remembered()
        sampling = LearningPolicy.LinTS(self.alpha, self.l2_lambda)
        bandit = MAB(list(range(1 + offers)), sampling, seed=int(bought.sum()))
        # The ridge then shrinks towards control's rate, and not towards no purchases.
        bandit.fit(arm, bought - bought[arm == 0].mean(), seen)
        drawn = np.array([list(user.values()) for user in bandit.predict_expectations(features)])
        return drawn[:, 1:] - drawn[:, :1]
