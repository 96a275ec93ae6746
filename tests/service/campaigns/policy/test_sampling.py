"""Posterior sampling by scenarios: its chances are exact, and its price paces the budget."""

import json
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idum.allocation.calibration import ArmCalibration
from idum.allocation.groups import Groups
from idum.allocation.money import UNIT
from idum.scoring.scorer import Scores
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.policy import trial
from idum_service.campaigns.policy.adoption import expect_users_like
from idum_service.campaigns.policy.appraisal import blank_options
from idum_service.campaigns.policy.beliefs import Uplifts, known_uplifts, with_new_offers
from idum_service.campaigns.policy.eligibility import Options
from idum_service.campaigns.policy.pipeline import Call, choose
from idum_service.campaigns.policy.scenarios import Belief, standard_errors
from idum_service.campaigns.state import State
from idum_service.campaigns.terms import Terms

OFFERS = {"small": {"cost": 2}, "medium": {"cost": 5}, "large": {"cost": 10}}
COSTS = np.array([2, 5, 10]) * UNIT


def unsure(users, doubt=0.01, seed=0):
    rng = np.random.default_rng(seed)
    mean = rng.normal(0.02, 0.025, (users, 1)) * [0.4, 1.0, 1.7] + rng.normal(0, 0.004, (users, 3))
    belief = Belief(mean, np.full(mean.shape, doubt), standard_errors((0.5,) * 3))
    ruled_out = np.where(mean.max(1) > 0, "", "no_uplift").astype(object)
    costs = np.broadcast_to(COSTS, mean.shape)
    return Options(mean, mean.clip(0), costs, ruled_out, np.zeros(users), belief)


def decide(options, budget, salt=0, at_once=10**6, **more):
    terms = Terms(**{"offers": OFFERS, "budget": budget, "audience": len(options)} | more)
    campaign = Campaign(0, "", "", terms, 0, State(0.0, b"%d" % salt))
    expect_users_like(campaign, options)
    keys = [b"%d" % user for user in range(len(options))]
    parts = [slice(start, start + at_once) for start in range(0, len(keys), at_once)]
    rounds = (choose(campaign, keys[some], options[some], Call(0, 0)) for some in parts)
    return [decision for chosen in rounds for decision in chosen.values()]


def chances_of(decisions):
    return np.array([list(json.loads(decision.chances).values()) for decision in decisions])


def assert_given_as_often_as_logged(decisions):
    chances = chances_of(decisions)
    given_out = np.array([[d.offer == offer for offer in OFFERS] for d in decisions])
    assert not given_out[chances == 0].any()
    for chance, got in zip(chances.T, given_out.T, strict=True):
        for band in np.unique(chance.round(1)):
            some = chance.round(1) == band
            spread = np.sqrt(chance[some] @ (1 - chance[some]))
            assert abs(got[some].sum() - chance[some].sum()) <= 4 * spread + 1e-9


def test_each_offer_is_given_as_often_as_its_chances_say():
    assert_given_as_often_as_logged(decide(unsure(20_000, 0.02), 20_000))


def test_chances_stay_exact_while_the_last_money_goes():
    # Campaigns so small that most of their users meet an offer that can no longer be paid for.
    options = unsure(12, 0.04)
    assert_given_as_often_as_logged(
        [d for salt in range(700) for d in decide(options, 19, salt, audience=2)]
    )


@settings(max_examples=40)
@given(st.integers(0, 999), st.integers(0, 300), st.sampled_from([1, 7, 60]), st.integers(1, 200))
def test_the_budget_is_never_broken(seed, budget, at_once, audience):
    decisions = decide(unsure(60, 0.05, seed), budget, seed, at_once, audience=audience)
    assert sum(decision.cost for decision in decisions) <= budget * UNIT


@pytest.mark.parametrize("at_once", [5, 4_000])
@pytest.mark.parametrize("doubt", [0.002, 0.05])
def test_the_price_spreads_the_whole_budget_over_the_audience(doubt, at_once):
    spent = np.cumsum([d.cost for d in decide(unsure(4_000, doubt), 4_000, at_once=at_once)])
    assert spent[[1_999, -1]] / UNIT == pytest.approx([2_000, 4_000], abs=250)
    assert spent[-1] > 3_950 * UNIT


def test_more_doubt_randomises_more_users_and_no_chance_is_tiny():
    sure, doubtful = (chances_of(decide(unsure(5_000, d), 3_000, holdout=0)) for d in (0.002, 0.02))
    assert (sure.sum(1) > 0).mean() < 0.2 < 0.35 < (doubtful.sum(1) > 0).mean()
    assert doubtful[doubtful > 0].min() > 0.005


def test_chance_goes_only_where_the_decision_is_close():
    options = unsure(5_000, 0.005)
    worst_first = (options.uplift / COSTS).max(1).argsort()
    offered = chances_of(decide(options, 8_000, holdout=0)).sum(1)[worst_first]
    assert not offered[:1_000].any()
    assert offered[-200:] == pytest.approx(1)
    assert ((offered > 0.1) & (offered < 0.9)).sum() > 300


def test_the_held_out_are_a_random_control_group_for_each_intended_offer():
    decisions = decide(unsure(20_000, 0.03), 40_000, holdout=0.2)
    for offer in (None, *OFFERS):
        held = [d.reason == "holdout" for d in decisions if d.intended == offer]
        assert np.mean(held) == pytest.approx(0.2, abs=4 * 0.4 / len(held) ** 0.5)


@pytest.mark.parametrize(("budget", "offered"), [(6_800, 0.1), (10**6, 0.41)])
def test_with_no_model_each_offer_has_one_chance_for_all_and_most_are_controls(budget, offered):
    terms = Terms(offers=OFFERS, budget=budget, audience=12_000)
    decisions = decide(blank_options(12_000, terms), budget)
    chances = chances_of(decisions)
    assert chances.mean(0) == pytest.approx(offered / 3, rel=0.1)
    assert (chances.min(1) == chances.max(1)).mean() > 0.98
    assert (chances.min(1) > 0).mean() > 0.98
    assert_given_as_often_as_logged(decisions)


def believed(observed, supported=True, sibling_shown=True):
    """Of an offer that has not shown its effect, predicted at 0.04 with an error of 0.02."""
    arms = [
        ArmCalibration(shown, False, 0.04, 0.04, 0.02, 1.0, 0.0, Groups.single(0.04, seen, 0.02))
        for shown, seen in ((sibling_shown, 0.04), (False, observed))
    ]
    predicted = np.full((1, 2), 0.04)
    scores = Scores(np.zeros(1), predicted, np.zeros(1, bool), np.full((1, 2), supported))
    mean, doubt = known_uplifts(arms, scores, predicted * [sibling_shown, 0])
    return mean[0, 1], doubt[0, 1]


def test_a_prediction_is_believed_as_far_as_rows_bear_it_out():
    assert believed(0.037)[0] > 0.037
    assert believed(-0.02)[0] < 0.003
    assert believed(0.01)[1] > believed(0.037)[1] > 0.02
    assert believed(0.037, supported=False)[0] == pytest.approx(believed(0.037)[0] / 2)


@pytest.mark.parametrize(("error", "slope"), [(0.02, 0.21), (0.6, 0.92)])
def test_a_ranking_is_followed_unless_held_out_rows_are_sure_that_it_is_weak(error, slope):
    arm = ArmCalibration(True, False, 0.04, 0.04, 0.01, 0.2, error, Groups.single(0.04, 0.04, 0.01))
    predicted = np.array([[0.04], [0.14]])
    scores = Scores(np.zeros(2), predicted, np.zeros(2, bool), np.ones((2, 1), bool))
    mean = known_uplifts([arm], scores, arm.shrunk(predicted)).mean
    assert mean[:, 0] == pytest.approx([0.04, 0.04 + 0.1 * slope], abs=1e-3)


def test_a_trial_goes_by_the_predictions_as_if_the_offers_worked():
    assert believed(-0.02, sibling_shown=False) == pytest.approx((0.04, 0.02))


def test_a_new_offer_borrows_from_its_neighbours_in_cost_and_is_more_in_doubt():
    known = Uplifts(np.array([[0.04, 0.06]]), np.full((1, 2), 0.01))
    is_known = np.array([False, True, False, True, False])
    every = with_new_offers(known, is_known, np.array([2.0, 4, 6, 8, 32]), np.full(2, 0.03))
    assert every.mean[0] == pytest.approx([0.016, 0.04, 0.04, 0.06, 0.096])
    assert every.doubt[0, is_known] == pytest.approx(0.01)
    # However dear it is, it may do as much for its cost as the best known offer.
    highest = (every.mean + 1.5 * every.doubt)[0, ~is_known] / [2, 6, 32]
    assert (highest > 0.04 / 4).all()


@pytest.mark.parametrize("estimate", [-0.02, 0.0, 0.015, 0.03])
def test_the_chance_of_an_effect_is_that_of_bayes_rule(estimate):
    effects = np.linspace(0, 0.3, 3_001)
    noise = NormalDist(estimate, 0.01)
    slab = [2 * NormalDist(0, 0.04).pdf(effect) * noise.pdf(effect) for effect in effects]
    odds = trial.PRIOR_ODDS * np.trapezoid(slab, effects) / noise.pdf(0)
    assert trial.chance_of_effect(estimate, 0.01, 0.04) == pytest.approx(odds / (1 + odds), 1e-3)
