"""Each step of the policy, with a cost that differs from user to user."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idum.allocation.money import UNIT
from idum_service.campaigns.demand import NOBODY, top_rate
from idum_service.campaigns.policy.eligibility import Options
from idum_service.campaigns.policy.outlook import Outlook
from idum_service.campaigns.policy.pipeline import run_steps
from idum_service.campaigns.policy.pricing import price_for
from idum_service.campaigns.policy.randomisation import Draws, randomise
from idum_service.campaigns.terms import Terms

OFFERS = {"small": {"cost": 2}, "large": {"cost": 10}}
TERMS = Terms(offers=OFFERS, budget=0, audience=1, holdout=0.2, explore=0.3)
seeds = st.integers(0, 2**32)
money = st.integers(0, 600 * UNIT)


def made_up(users, seed=0):
    rng = np.random.default_rng(seed)
    uplift = rng.normal(0.02, 0.03, (users, 2))
    costs = (rng.uniform(0.5, 1.5, (users, 2)) * [2, 10] * UNIT).astype(np.int64)
    ruled_out = np.where(uplift.max(1) > 0, "", "no_uplift").astype(object)
    return Options(uplift, uplift.clip(0), costs, ruled_out, np.zeros(users))


def draws_for(users, salt=b"", purpose=b""):
    return Draws.of([b"%d" % user for user in users], salt, purpose)


def outlook_for(options, left, left_to_explore):
    top = top_rate(options.gains, options.costs)
    return Outlook(TERMS, left, left_to_explore, options.demand(top), NOBODY, top)


def test_a_users_draws_depend_on_the_salt_and_the_purpose_but_not_on_who_else_is_there():
    everyone = draws_for(range(2_000))
    assert draws_for([7, 3]).group.tolist() == everyone.group[[7, 3]].tolist()
    others = [draws_for(range(2_000), b"salt").group, draws_for(range(2_000), b"", b"again").group]
    draws = [everyone.group, everyone.arm, everyone.margin, everyone.turn, *others]
    assert np.corrcoef(draws) == pytest.approx(np.eye(6), abs=0.08)


@given(st.floats(0, 0.8))
def test_exploration_never_changes_who_is_held_out(explore):
    draws = draws_for(range(200))
    lots = randomise(draws, TERMS, explore)
    assert lots.held_out == randomise(draws, TERMS, 0.0).held_out


def test_the_held_out_are_meant_for_each_offer_as_often_as_the_rest():
    options = made_up(20_000)
    outlook = outlook_for(options, 40_000 * UNIT, 10**6 * UNIT)
    decisions = run_steps(options, draws_for(range(20_000)), outlook)
    for offer in (None, *OFFERS):
        meant = [d for d in decisions if d.intended == offer]
        assert np.mean([d.reason == "holdout" for d in meant]) == pytest.approx(0.2, abs=0.025)
        assert all(d.offer == offer for d in meant if d.reason != "holdout")
        assert all((d.uplift is None) == (offer is None) for d in meant)


@given(money, money)
def test_more_money_never_raises_a_users_price(one, other):
    outlook = outlook_for(made_up(200), 0, 0)
    dear, cheap = (
        price_for(outlook.to_come.demand, left, outlook.top) for left in sorted([one, other])
    )
    assert (cheap.below, -cheap.served) <= (dear.below, -dear.served)


def test_the_price_spends_the_money_when_costs_differ_by_user():
    options = made_up(10_000)
    outlook = outlook_for(options, 10_000 * UNIT, 0)
    outlook = replace(outlook, terms=TERMS.model_copy(update={"holdout": 0, "explore": 0}))
    decisions = run_steps(options, draws_for(range(10_000)), outlook)
    assert sum(decision.cost for decision in decisions) == pytest.approx(outlook.left, rel=0.01)
    assert sum(decision.reason == "budget" for decision in decisions) < 100


@settings(max_examples=60)
@given(seeds, money, money)
def test_each_pays_their_own_cost_and_no_money_is_overdrawn(seed, left, left_to_explore):
    options = made_up(100, seed)
    # Far fewer users are expected than come, so that the price does not protect the money.
    outlook = outlook_for(options[:10], left, left_to_explore)
    decisions = run_steps(options, draws_for(range(100), b"%d" % seed), outlook)
    assert sum(decision.cost for decision in decisions) <= left
    assert sum(d.cost for d in decisions if d.reason == "explore") <= left_to_explore
    for decision, costs in zip(decisions, options.costs, strict=True):
        assert decision.cost == dict(zip(OFFERS, costs, strict=True)).get(decision.offer, 0)
        assert decision.offer is None or json.loads(decision.chances)[decision.offer] > 0


@pytest.mark.parametrize("left_to_explore", [0, 2_000 * UNIT, 10**6 * UNIT])
def test_each_offer_is_given_as_often_as_its_logged_chances_say(left_to_explore):
    options = made_up(10_000)
    outlook = outlook_for(options, 20_000 * UNIT, left_to_explore)
    decisions = run_steps(options, draws_for(range(10_000)), outlook)
    for offer in OFFERS:
        chances = np.array([json.loads(decision.chances)[offer] for decision in decisions])
        given_out = sum(decision.offer == offer for decision in decisions)
        assert abs(given_out - chances.sum()) < 4 * np.sqrt(chances @ (1 - chances))
