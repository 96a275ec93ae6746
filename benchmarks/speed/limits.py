"""The allocator under a budget and ten overlapping limits, against HiGHS on the relaxation."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl
from scipy import sparse
from scipy.optimize import OptimizeResult, linprog

from benchmarks.speed.allocator import BUDGET_EACH, COSTS, three_offers
from benchmarks.speed.bench import SEED, Bench
from idum.allocation import Allocation, Rule, allocate
from idum.allocation.conditions import TableFields
from idum.allocation.money import UNIT
from idum.allocation.offer_values import OfferValues
from idum.bundle.manifest import Manifest
from idum.scoring.scorer import Scores

USERS = 100_000
WORLDS = {
    "Amounts": ("on_issue", None),
    "A cost for each user": ("on_conversion", None),
    "Twenty kinds of user": ("on_issue", 20),
}


def limits(bench: Bench) -> Iterator[Sequence[str]]:
    """100,000 users. idum's time includes the conditions; HiGHS gets its matrix ready made."""
    manifest = three_offers(bench)
    yield ["World", "Limits that bind", "Of the LP bound", "idum", "HiGHS", "Ratio"]
    for name, (charged, kinds) in WORLDS.items():
        users, scores = users_with_fields(USERS, kinds)
        rule = ten_limits(USERS, charged)
        ours = partial(_allocated, manifest, users, scores, rule)
        seconds = bench.timed({"ours": ours})["ours"]
        highs = partial(linprog, *_program(manifest, users, scores, rule))
        best, interior = _timed(partial(highs, method="highs-ipm"))
        # Only the faster method counts, so the simplex is stopped once it has lost.
        rival, simplex = _timed(partial(highs, method="highs-ds", options={"time_limit": interior}))
        stopped = "" if rival.success else "stopped at "
        yield [
            name,
            f"{np.count_nonzero(best.ineqlin.marginals[: len(rule.limits)])}",
            f"{ours().expected_uplift / -best.fun:.4%}",
            f"{seconds:.2f} s",
            f"highs-ipm {interior:.1f} s; highs-ds {stopped}{simplex:.1f} s",
            f"{(min(interior, simplex) if rival.success else interior) / seconds:.0f}",
        ]


def _timed(solve: Callable[[], OptimizeResult]) -> tuple[OptimizeResult, float]:
    started = time.perf_counter()
    return solve(), time.perf_counter() - started


def users_with_fields(
    count: int, kinds: int | None, seed: int = SEED
) -> tuple[pl.DataFrame, Scores]:
    """Uplift goes with region, age and channel, so that the limits fall on the best users."""
    rng = np.random.default_rng(seed)
    region, age = rng.integers(5, size=count), rng.integers(18, 80, count)
    app = rng.random(count) < 0.4
    response = rng.normal(0.03 + 0.006 * (2 - region) + 0.01 * app - 0.0003 * (age - 45), 0.025)
    uplift = response[:, None] * [1, 1.6, 2.2] + rng.normal(0, 0.01, (count, 3))
    kind = rng.integers(kinds, size=count) if kinds else np.arange(count)
    baseline = rng.beta(4, 4, count)[kind]
    scores = Scores(baseline, uplift[kind], np.zeros(count, bool), np.ones((count, 3), bool))
    ids = "u" + pl.int_range(count, eager=True).cast(pl.String)
    return pl.DataFrame({"id": ids, "region": region, "age": age, "app": app}), scores


def ten_limits(users: int, charged: str) -> Rule:
    budget = BUDGET_EACH * users
    limits = [
        {"where": {"region": [0]}, "budget": budget * 0.2},
        {"where": {"region": [0, 1]}, "budget": budget * 0.42},
        {"where": {"region": [1, 2]}, "count": users // 9},
        {"where": {"app": True}, "budget": budget * 0.42},
        {"where": {"age": {"max": 30}}, "count": users // 18},
        {"where": {"age": {"min": 25, "max": 50}, "app": True}, "budget": budget * 0.17},
        {"where": {"region": [2, 3], "age": {"max": 45}}, "budget": budget * 0.16},
        {"offer": "a", "count": users // 6},
        {"offer": "b", "where": {"app": False}, "count": users // 30},
        {"offer": "c", "budget": budget * 0.1},
    ]
    offers = {arm: {"cost": cost, "charged": charged} for arm, cost in COSTS.items()}
    return Rule.given(offers=offers, budget=budget, limits=limits)


def _allocated(manifest: Manifest, users: pl.DataFrame, scores: Scores, rule: Rule) -> Allocation:
    return allocate(manifest, scores, users["id"], rule, rule.standing(TableFields(users)))


def _program(manifest: Manifest, users: pl.DataFrame, scores: Scores, rule: Rule) -> tuple:
    """Sparse, in whole units of money, and with only the offers that gain."""
    values = OfferValues.of(manifest, scores, rule.offers_for(manifest), None)
    user, offer = np.nonzero(values.gains > 0)
    cost = values.costs[user, offer] / UNIT
    scopes = rule.scopes_for(manifest)
    counted = rule.standing(TableFields(users)).within[user].T & scopes.covers[:, offer]
    taken = sparse.csr_array(np.vstack([counted * np.where(scopes.counts[:, None], 1, cost), cost]))
    row = np.unique(user, return_inverse=True)[1]
    one_each = sparse.csr_array((np.ones(len(user)), (row, np.arange(len(user)))))
    room = [limit.count or limit.budget for limit in rule.limits] + [rule.budget]
    capacities = np.append(np.array(room, float), np.ones(one_each.shape[0]))
    return -values.gains[user, offer], sparse.vstack([taken, one_each]), capacities
