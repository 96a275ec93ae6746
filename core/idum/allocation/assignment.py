"""Turn scores and a rule into a knapsack, and its solution into an answer for each user."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from idum.allocation.money import UNIT, as_money, budget_units
from idum.allocation.rule import Rule
from idum.allocation.solver import NOBODY, solve
from idum.allocation.worth import Worth, face_costs
from idum.bundle import Manifest
from idum.scorer import Scores


@dataclass(frozen=True)
class Allocation:
    model: str
    assignments: pl.DataFrame
    """`offer`, `cost`, `uplift` and `reason`: one row for each user, in the order given."""
    spend: Decimal
    worst_case_spend: Decimal | None
    """If everyone converts; only where an offer is charged on conversion."""
    expected_uplift: float
    expected_profit: float | None
    upper_bound: float
    """The solver's bound on what is maximised: profit if there is a value, else uplift."""

    def summary(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k != "assignments" and v is not None}


def allocate(manifest: Manifest, scores: Scores, ids: Sequence[str], rule: Rule) -> Allocation:
    """`ids` are distinct, and break ties: the answer does not depend on the users' order."""
    offers = rule.offers_for(manifest.arms)
    worth, face = Worth.of(manifest, scores, offers, rule.value), face_costs(offers)
    uplift, gains, costs = worth.uplift, worth.gains, worth.costs
    deferred = any(offer.deferred for offer in offers.values())

    order = _by_hash(ids)
    budget = None if rule.budget is None else budget_units(rule.budget)
    solution = solve(gains[order], costs[order], budget, rule.top_k)
    offer = np.empty_like(solution.offer)
    offer[order] = solution.offer

    chosen, picked = offer != NOBODY, (np.arange(len(offer)), offer)
    cost = np.where(chosen, costs[picked], 0)
    passed_over = "top_k" if chosen.sum() == rule.top_k else "budget"
    reasons = np.where(
        chosen, "selected", np.where(worth.ruled_out == "", passed_over, worth.ruled_out)
    )
    assignments = pl.DataFrame(
        {
            "offer": pl.Series([None, *offers], dtype=pl.String).gather(offer + 1),
            "cost": cost / UNIT,
            "uplift": pl.Series(np.where(chosen, uplift[picked], np.nan), nan_to_null=True),
            "reason": pl.Series(reasons.tolist(), dtype=pl.String),
        }
    )
    return Allocation(
        model=manifest.version,
        assignments=assignments,
        spend=as_money(int(cost.sum())),
        worst_case_spend=as_money(sum(face[offer[chosen]].tolist())) if deferred else None,
        expected_uplift=float(uplift[picked][chosen].sum()),
        expected_profit=None if rule.value is None else float(gains[picked][chosen].sum()),
        upper_bound=solution.upper_bound,
    )


def _by_hash(ids: Sequence[str]) -> NDArray[np.intp]:
    digests = b"".join([hashlib.blake2b(id.encode(), digest_size=8).digest() for id in ids])
    return np.argsort(np.frombuffer(digests, ">u8"))
