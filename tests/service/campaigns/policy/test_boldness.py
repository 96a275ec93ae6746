"""When a campaign goes beyond what its model has shown."""

import numpy as np
import pytest

from idum.scoring.scorer import Scores
from idum_service.campaigns.policy.boldness import boldness_for
from idum_service.campaigns.terms import Terms
from tests.support.manifests import assessed

USERS = 20_000


def least_slope(worth_it, uncertainty):
    """Of a campaign whose offer pays, by the model's predictions, for so many of its users."""
    rng = np.random.default_rng(0)
    predicted = rng.normal(0.05, 0.02, (USERS, 1))
    manifest = assessed(["c"], predicted, predicted, rng)
    manifest.validation["outcome_spread"] = 0.4
    scores = Scores(
        np.zeros(USERS),
        predicted,
        np.zeros(USERS, bool),
        np.ones(predicted.shape, bool),
        uncertainty=np.full(predicted.shape, uncertainty),
    )
    cost = round(100 * float(np.quantile(predicted, 1 - worth_it / USERS)), 2)
    terms = Terms(offers={"c": {"cost": cost}}, budget=10**5, audience=USERS, value=100)
    return boldness_for(manifest, scores, terms).least_slope


@pytest.mark.parametrize(("worth_it", "slope"), [(8_000, 0), (1_500, 1), (50, 1.4)])
def test_an_unsure_model_is_overstated_only_if_it_would_make_few_offers(worth_it, slope):
    assert least_slope(worth_it, uncertainty=0.04) == slope


def test_a_sure_model_is_never_overstated():
    assert least_slope(50, uncertainty=0.005) == 0
