from decimal import Decimal

import numpy as np
import pytest

from idum import IdumError
from idum.allocation import Rule, allocate
from idum.scoring.scorer import Scores
from tests.support.manifests import trusted


def assign(
    uplift,
    arms=("a",),
    offers=None,
    budget=None,
    top_k=None,
    value=None,
    baseline=0.1,
    ids=None,
    supported=True,
):
    uplift = np.array(uplift, float).reshape(len(uplift), -1)
    users = len(uplift)
    scores = Scores(
        np.full(users, baseline),
        uplift,
        np.zeros(users, bool),
        np.broadcast_to(supported, uplift.shape),
    )
    rule = Rule.of(offers, budget, top_k, value)
    return allocate(trusted(arms), scores, ids or list(map(str, range(users))), rule)


def column(allocation, name):
    return allocation.assignments[name].to_list()


def test_costs_are_joined_to_arms_by_name():
    result = assign([[0.1, 0.2, 0.05]], ("10", "20", "5"), {"5": 5, "10": 10, "20": 20}, budget=10)
    assert result.assignments.row(0) == ("10", 10, 0.1, "selected")


def test_the_optimum_beats_the_greedy_choice():
    result = assign([[0.10, 0], [0, 0.07], [0, 0.07]], ("a", "b"), {"a": 6, "b": 5}, budget=10)
    assert result.expected_uplift == pytest.approx(0.14)


def test_nobody_gets_an_offer_that_does_harm():
    result = assign([-0.1, -0.2, 0], top_k=5)
    assert column(result, "offer") == [None] * 3
    assert column(result, "reason") == ["no_uplift"] * 3


def test_money_is_exact():
    result = assign([0.1] * 4, offers={"a": 0.1}, budget=0.3)
    assert result.spend == Decimal("0.3")
    assert sorted(column(result, "reason")) == ["budget", "selected", "selected", "selected"]


def test_ties_do_not_depend_on_the_order_of_users():
    ids = [f"u{i}" for i in range(200)]
    chosen = [
        {
            id
            for id, offer in zip(
                order, column(assign([0.1] * 200, top_k=20, ids=order), "offer"), strict=True
            )
            if offer
        }
        for order in (ids, ids[::-1])
    ]
    assert chosen[0] == chosen[1] != set(ids[:20])


def test_with_a_value_no_offer_loses_money():
    result = assign([0.2, 0.04], offers={"a": 5}, budget=100, value=100)
    assert column(result, "reason") == ["selected", "unprofitable"]
    assert result.expected_profit == pytest.approx(15)


def test_an_offer_paid_on_conversion_counts_those_who_would_buy_anyway():
    result = assign(
        [0.25] * 3, offers={"a": {"cost": 10, "charged": "on_conversion"}}, budget=10, baseline=0.25
    )
    assert (result.spend, result.worst_case_spend) == (10, 20)


def test_an_unsupported_arm_gives_way_to_the_next_best():
    result = assign([[0.1, 0.3], [-0.1, 0.3]], ("a", "b"), top_k=2, supported=[True, False])
    assert column(result, "offer") == ["a", None]
    assert column(result, "reason")[1] == "unsupported"


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ({}, "budget, top_k, or both"),
        ({"budget": 5}, "needs offers"),
        ({"budget": float("nan"), "offers": {"a": 1}}, "budget"),
        ({"budget": 5, "offers": {"a": -1}}, "offers.a.cost"),
        ({"budget": 5, "offers": {"z": 1}}, 'no arm "z"'),
    ],
)
def test_a_bad_rule_names_its_fault(rule, cause):
    with pytest.raises(IdumError, match=cause):
        assign([0.1], **rule)
