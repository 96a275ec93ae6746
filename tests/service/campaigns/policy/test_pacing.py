import numpy as np
import pytest

from benchmarks.campaigns.pacing import share_of_hindsight, uplifts
from idum.allocation import solve
from idum_service.campaigns import demand
from idum_service.campaigns.policy import pricing
from tests.support.logs import shop_users


@pytest.mark.parametrize(
    ("case", "least"),
    [
        ({}, 0.995),
        ({"change": 1.2}, 0.95),
        ({"change": 0.8}, 0.95),
        ({"audience": 2, "ends": True}, 0.97),
        ({"audience": 0.5, "ends": True}, 0.97),
    ],
)
def test_one_user_at_a_time_earns_nearly_what_hindsight_does(case, least):
    assert least < share_of_hindsight(4_000, **case) <= 1


@pytest.mark.parametrize("costs", [[2, 5, 10], [0, 5, 5], [3, 3, 4]])
def test_the_price_buys_what_the_allocator_would(costs):
    rng, costs = np.random.default_rng(0), np.array(costs)
    gains = uplifts(20_000, rng)
    top = demand.top_rate(gains, costs)
    price = pricing.price_for(demand.histogram(gains, costs, top).demand, 20_000, top)
    prices = np.where(rng.random(20_000) < price.served, price.below, price.above)
    net = gains - prices[:, None] * costs
    offer, made = net.argmax(1), net.max(1) > 0
    assert costs[offer][made].sum() == pytest.approx(20_000, rel=0.01)
    assert gains[np.arange(20_000), offer][made].sum() == pytest.approx(
        solve(gains, costs, 20_000).upper_bound, rel=0.01
    )


def test_users_with_one_score_share_the_budget(light_desk):
    light_desk.put(holdout=0, explore=0, offers={"c5": {"cost": 5}})
    same = shop_users(1_000).with_columns(
        recency=80,
        orders=2,
        basket=40,
        age=40,
        channel=np.array(["app"] * 1_000),
        region=np.array(["north"] * 1_000),
    )
    assert 1_700 < light_desk.ask(same)["spend"] <= 2_000


def test_exploration_is_uniform_and_keeps_to_its_share(light_desk):
    light_desk.put(audience=10_000, budget=20_000, explore=0.3)
    rows = light_desk.ask(shop_users(10_000))["assignments"]
    explored = [row for row in rows if row["reason"] == "explore"]
    assert 1_800 < sum(row["cost"] for row in explored) <= 2_000
    for offer in (None, "c5", "c10"):
        assert np.mean([row["offer"] == offer for row in explored]) == pytest.approx(
            1 / 3, abs=0.11
        )
    assert np.mean([row["reason"] == "holdout" for row in rows]) == pytest.approx(0.1, abs=0.014)
