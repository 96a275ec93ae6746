"""What the arms are taken to have in common."""

import numpy as np
import pytest

from idum_training.data.arms import Arms
from idum_training.models.ensemble.contrasts import Doses, turned_to_differences

SIZES = np.arange(1.0, 9.0)


def doses(*names):
    return Doses.of(Arms("none", names, np.arange(1 + len(names))))


def contrasts(of, effects, error=0.005):
    information = np.linalg.inv(error**2 * (np.eye(len(effects)) + 1))
    return of.contrasts(information, information @ effects), information


@pytest.mark.parametrize("arms", [1, 2, 3, 16])
@pytest.mark.parametrize("label", ["c{}", "offer {} of {}"])
@pytest.mark.parametrize("effect", [0, 0.05, -0.05])
def test_contrasts_are_orthogonal_and_can_express_any_effects(arms, label, effect):
    of = doses(*(label.format(1 + arm, arms) for arm in range(arms)))
    found, information = contrasts(of, np.full(arms, effect))
    gram = found.T @ information @ found
    np.testing.assert_allclose(gram / gram.diagonal(), np.eye(arms), atol=1e-2)
    assert (found[:, 0] > 0).all()


def test_the_strength_of_sizes_is_smooth_though_their_measured_effects_are_not():
    measured = 0.02 * SIZES**0.5 + 0.006 * (-1) ** SIZES
    assert (np.diff(measured) < 0).any()
    strength = contrasts(doses(*(f"c{size:g}" for size in SIZES)), measured)[0][:, 0]
    assert (np.diff(strength) > 0).all()


def test_numbers_that_are_only_codes_do_not_force_a_curve():
    effects = np.array([0.1, 0.0, 0.08, 0.02])
    strength = contrasts(doses("1", "2", "3", "4"), effects)[0][:, 0]
    assert np.corrcoef(strength, effects)[0, 1] > 0.99


def test_the_second_contrast_is_turned_to_the_arm_that_suits_other_users():
    rng = np.random.default_rng(0)
    given = np.eye(5)[rng.integers(5, size=20_000), 1:] - 0.2
    columns = rng.normal(size=(len(given), 10))
    errors = 0.5 * given[:, 1] * columns[:, 3] + rng.normal(size=len(given))
    contrasts = Doses(np.ones(4), None).contrasts(given.T @ given, given.T @ given.sum(1))
    turned = turned_to_differences(contrasts, given, columns, np.ones(len(given)), errors)
    assert turned[:, 0] == pytest.approx(contrasts[:, 0])
    assert abs(np.corrcoef(turned[:, 1], [0, 1, 0, 0])[0, 1]) > 0.95
    assert abs(np.corrcoef(contrasts[:, 1], [0, 1, 0, 0])[0, 1]) < 0.85
