import numpy as np
import pytest

from idum.allocation import narrowing, solve
from idum.allocation.narrowing import Block, keys_of, solve_blocks

USERS = 40_000
KEYS = keys_of(list(map(str, range(USERS))))
RNG = np.random.default_rng(0)
FACE = np.broadcast_to([5, 10, 20], (USERS, 3))
SMOOTH = RNG.normal(0.03, 0.03, (USERS, 1)) * [1, 1.6, 2.2] + RNG.normal(0, 0.01, (USERS, 3))
KINDS = {
    "smooth": (SMOOTH, FACE),
    "seven kinds of user": (SMOOTH[RNG.integers(7, size=USERS)], FACE),
    "all alike": (np.tile([0.1, 0.15, 0.2], (USERS, 1)), FACE),
    "a long tail": (RNG.pareto(1.2, (USERS, 1)) * [1, 1.6, 2.2], FACE),
    "a cost for each user": (SMOOTH, RNG.integers(1, 30, (USERS, 3))),
}
LIMITS = [(0, None), (17, None), (2 * USERS, None), (None, 10), (2 * USERS, USERS // 5)]


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(narrowing, "GATHERED_USERS", 4_000)
    monkeypatch.setattr(narrowing, "SAMPLED_USERS", 3_000)


def narrowed(gains, costs, budget, top_k, order=None, blocks=3):
    whole = Block(gains, costs, KEYS)
    parts = [whole[users] for users in np.array_split(order or range(USERS), blocks)]
    solved = solve_blocks(lambda work: list(map(work, parts)), USERS, budget, top_k)
    return solved, solved.offers(whole)


def total(values, offer):
    return values[np.arange(USERS), offer][offer >= 0].sum()


@pytest.mark.parametrize(("budget", "top_k"), LIMITS)
@pytest.mark.parametrize("kind", KINDS)
def test_it_matches_the_solver_without_gathering_the_users(kind, budget, top_k):
    gains, costs = KINDS[kind]
    (solved, offer), direct = (
        narrowed(gains, costs, budget, top_k),
        solve(gains, costs, budget, top_k),
    )
    assert solved.upper_bound == pytest.approx(direct.upper_bound, rel=1e-7, abs=1e-6)
    assert 0 <= solved.upper_bound - total(gains, offer) + 1e-6 <= gains.max() + 1e-6
    assert budget is None or total(costs, offer) <= budget
    assert solved.served == (offer >= 0).sum() <= (top_k or USERS)
    assert len(solved.keys) < USERS / 4


@pytest.mark.parametrize("kind", KINDS)
def test_the_answer_does_not_depend_on_order_or_blocks(kind):
    problem = (*KINDS[kind], 2 * USERS + 3, USERS // 5)
    shuffled = np.random.default_rng(1).permutation(USERS).tolist()
    np.testing.assert_array_equal(narrowed(*problem)[1], narrowed(*problem, shuffled, 11)[1])


def test_a_misleading_sample_costs_no_gain(monkeypatch):
    monkeypatch.setattr(narrowing, "BRACKET_WIDTHS", (0.01, np.inf))
    solved, offer = narrowed(SMOOTH, FACE, 2 * USERS, None)
    assert len(solved.keys) == USERS
    assert total(SMOOTH, offer) == pytest.approx(
        total(SMOOTH, solve(SMOOTH, FACE, 2 * USERS).offer)
    )


def test_two_ids_with_one_hash_cannot_overspend():
    block = Block(np.array([[0.2], [0.1], [0.1]]), np.full((3, 1), 5), KEYS[[0, 0, 1]])
    assert (solve_blocks(lambda work: [work(block)], 3, 5, None).offers(block) >= 0).sum() <= 1
