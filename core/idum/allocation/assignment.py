"""Turn scores and a rule into a knapsack, and its solution into an answer for each user."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from idum.allocation.money import UNIT, as_money, budget_units, cost_units
from idum.allocation.rule import Rule
from idum.allocation.solver import NOBODY, solve
from idum.bundle import Manifest
from idum.errors import IdumError, quoted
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
    arms = [manifest.arms.index(name) for name in offers]
    uplift, supported = scores.uplift[:, arms], scores.supported[:, arms]

    face = np.array([cost_units(offer.cost) for offer in offers.values()])
    deferred = np.array([offer.charged == "on_conversion" for offer in offers.values()])
    costs = np.broadcast_to(face, uplift.shape)
    if deferred.any():
        if manifest.outcome_kind != "binary":
            raise IdumError(
                "An offer charged on conversion needs a model of a yes/no outcome; "
                f"{quoted(manifest.outcome)} is an amount."
            )
        converts = (scores.baseline[:, None] + uplift).clip(0, 1)
        costs = np.where(deferred, np.ceil(face * converts).astype(np.int64), face)
    gains = uplift if rule.value is None else rule.value * uplift - costs / UNIT
    gains = np.where(supported, gains, 0.0)

    order = _by_hash(ids)
    budget = None if rule.budget is None else budget_units(rule.budget)
    solution = solve(gains[order], costs[order], budget, rule.top_k)
    offer = np.empty_like(solution.offer)
    offer[order] = solution.offer

    chosen, picked = offer != NOBODY, (np.arange(len(offer)), offer)
    cost = np.where(chosen, costs[picked], 0)
    reasons = {
        "selected": chosen,
        "no_uplift": ~(uplift > 0).any(1),
        "unsupported": ~((uplift > 0) & supported).any(1),
        "unprofitable": ~(gains > 0).any(1),
        "top_k": np.full(len(offer), chosen.sum() == rule.top_k),
        "budget": ~chosen,
    }
    assignments = pl.DataFrame(
        {
            "offer": pl.Series([None, *offers], dtype=pl.String).gather(offer + 1),
            "cost": cost / UNIT,
            "uplift": pl.Series(np.where(chosen, uplift[picked], np.nan), nan_to_null=True),
            "reason": pl.Series(list(reasons)).gather(np.argmax(list(reasons.values()), 0)),
        }
    )
    return Allocation(
        model=manifest.version,
        assignments=assignments,
        spend=as_money(int(cost.sum())),
        worst_case_spend=as_money(sum(face[offer[chosen]].tolist())) if deferred.any() else None,
        expected_uplift=float(uplift[picked][chosen].sum()),
        expected_profit=None if rule.value is None else float(gains[picked][chosen].sum()),
        upper_bound=solution.upper_bound,
    )


def _by_hash(ids: Sequence[str]) -> NDArray[np.intp]:
    digests = b"".join([hashlib.blake2b(id.encode(), digest_size=8).digest() for id in ids])
    return np.argsort(np.frombuffer(digests, ">u8"))
