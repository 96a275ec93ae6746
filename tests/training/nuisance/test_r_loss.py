import numpy as np
import pytest

from idum_training.nuisance.r_loss import fit_constant_effects, pseudo_outcomes, r_loss

ROWS = 500
RNG = np.random.default_rng(0)
TREATMENT = np.eye(3)[RNG.integers(3, size=ROWS)][:, 1:] - 1 / 3
OUTCOME = TREATMENT @ [0.5, -1.0] + RNG.normal(0, 0.3, ROWS)
WEIGHT = RNG.uniform(0.5, 2, ROWS)


def test_the_r_loss_agrees_with_a_sum_by_hand():
    treatment, uplift = np.array([[0.5], [-0.5]]), np.array([[1.0], [2.0]])
    loss = r_loss(np.array([1.0, 1.0]), treatment, uplift, np.array([3.0, 1.0]))
    assert loss == pytest.approx((3 * 0.5**2 + 2**2) / 4)


def test_the_weighted_error_on_pseudo_outcomes_is_the_r_loss():
    uplift = np.linspace(-1, 1, ROWS)
    target, weight = pseudo_outcomes(OUTCOME, TREATMENT[:, 0])
    loss = r_loss(OUTCOME, TREATMENT[:, :1], uplift[:, None], np.ones(ROWS))
    assert np.mean(weight * (target - uplift) ** 2) == pytest.approx(loss)


def test_no_other_constant_effects_have_a_lower_r_loss():
    effects, errors = fit_constant_effects(OUTCOME[:, None], TREATMENT, WEIGHT)
    least = r_loss(OUTCOME, TREATMENT, effects.T, WEIGHT)
    assert (errors**2).sum() / WEIGHT.sum() == pytest.approx(least)
    for step in (*np.eye(2), *-np.eye(2)):
        assert r_loss(OUTCOME, TREATMENT, effects.T + 0.01 * step, WEIGHT) > least
