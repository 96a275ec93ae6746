"""The whole allocator, from scores and ids to a table of offers, with three offers."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl
from scipy import sparse
from scipy.optimize import linprog

from benchmarks.speed.bench import SEED, Bench
from idum.allocation import Rule, allocate
from idum.allocation.offer_values import OfferValues
from idum.bundle.manifest import Manifest
from idum.scoring.scorer import Scores

COSTS = {"a": 5, "b": 10, "c": 20}
BUDGET_EACH = 2


def three_offers(bench: Bench) -> Manifest:
    """The model's manifest, with its figures for each of the offers."""
    trained = bench.model.manifest
    figures = trained.validation["arms"][trained.arms[0]]
    validation = trained.validation | {"verdict": "target", "arms": dict.fromkeys(COSTS, figures)}
    return trained.model_copy(update={"arms": tuple(COSTS), "validation": validation})


def allocator(bench: Bench) -> Iterator[Sequence[str]]:
    """HiGHS solves only the linear relaxation, by each of its methods; the faster one counts."""
    manifest = three_offers(bench)

    def problem(users: int) -> partial:
        rng = np.random.default_rng(SEED)
        uplift = rng.normal(0.03, 0.03, (users, 1)) * [1, 1.6, 2.2] + rng.normal(
            0, 0.01, (users, 3)
        )
        scores = Scores(np.zeros(users), uplift, np.zeros(users, bool), np.ones((users, 3), bool))
        ids = "u" + pl.int_range(users, eager=True).cast(pl.String)
        return partial(
            allocate, manifest, scores, ids, Rule.of(COSTS, BUDGET_EACH * users, None, None)
        )

    ours = problem(users := 20_000)
    one_each = sparse.kron(sparse.eye(users), np.ones((1, 3)))
    rows = sparse.vstack([np.tile(list(COSTS.values()), (1, users)), one_each]).tocsr()
    limits = np.append(BUDGET_EACH * users, np.ones(users))
    _, scores, _, rule = ours.args
    gains = OfferValues.of(manifest, scores, rule.offers_for(manifest), None).gains
    highs = partial(linprog, -gains.ravel(), rows, limits)
    np.testing.assert_allclose(ours().upper_bound, -highs(method="highs-ipm").fun, rtol=1e-6)
    methods = {method: partial(highs, method=method) for method in ("highs-ds", "highs-ipm")}
    times = bench.timed({"ours": ours, **methods})
    against = "; ".join(f"{method} {times[method]:.2f} s" for method in methods)
    ratio = min(times[method] for method in methods) / times["ours"]
    yield ["Users", "idum", "Against", "Ratio"]
    yield ["20,000", f"{times['ours']:.3f} s", against, f"{ratio:.0f}"]
    one, ten = bench.timed({"one": problem(10**6), "ten": problem(10**7)}).values()
    yield ["10,000,000", f"{ten:.1f} s", f"idum on 1,000,000: {one:.2f} s", f"{ten / one:.1f}"]
