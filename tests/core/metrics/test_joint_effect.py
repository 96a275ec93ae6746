import numpy as np
import pytest

from idum.metrics.doubly_robust import DoublyRobustScores
from idum.metrics.joint_effect import joint_z


@pytest.mark.parametrize("control", [0.1, 0.5])
def test_arms_together_are_as_sure_as_one_arm_with_all_their_rows(control):
    rng = np.random.default_rng(0)
    shares = np.array([control, *[(1 - control) / 8] * 8])
    arm = rng.choice(9, 20_000, p=shares)
    y = rng.normal(0.2 * (arm > 0))
    evidence = DoublyRobustScores(arm, y, shares[arm], np.full((len(y), 9), y.mean()), True)
    averages = [evidence.average_effect(each).interval() for each in range(8)]
    treated, untreated = y[arm > 0], y[arm == 0]
    plain = (treated.mean() - untreated.mean()) / np.sqrt(1 / len(treated) + 1 / len(untreated))
    assert joint_z(averages, arm) == pytest.approx(plain, rel=0.1)
