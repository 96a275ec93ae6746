"""Turn scores and a rule into a knapsack, and its solution into an answer for each user."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce
from operator import add
from typing import NotRequired, Self, TypedDict, cast

import numpy as np
import polars as pl

from idum.allocation.calibration import calibrations
from idum.allocation.limited_blocks import GatheredSolution, LimitedBlock, solve_gathered
from idum.allocation.limits import Limit, LimitUse, Standing
from idum.allocation.money import UNIT, as_money, budget_units
from idum.allocation.narrowing import Block, BlockSolution, Keys, MapBlocks, keys_of, solve_blocks
from idum.allocation.offer_values import RULED_OUT, OfferValues, face_costs
from idum.allocation.permission import permitted_offers
from idum.allocation.rule import Rule
from idum.allocation.solver import NOBODY
from idum.allocation.totals import Recipients, held_out_total, profit_of
from idum.arrays import Flags, Floats
from idum.bundle.manifest import Manifest
from idum.errors import IdumError, listed
from idum.metrics.intervals import Interval
from idum.scoring.scorer import Scores

BLOCK_USERS = 16_384
"""So few that a pass over a block stays in the processor's cache."""
Solved = BlockSolution | GatheredSolution


@dataclass(frozen=True)
class AssignedBlock:
    """One block's share of an allocation."""

    assignments: pl.DataFrame
    cost: int
    """Expected, in units of money."""
    uplift: float
    recipients: list[Recipients]
    """Of each offer."""


class AllocationTotals(TypedDict):
    """An `Allocation` without its rows, and without the totals that do not apply."""

    model: str
    spend: Decimal
    worst_case_spend: NotRequired[Decimal]
    incremental: Interval
    profit: NotRequired[Interval]
    expected_uplift: float
    expected_profit: NotRequired[float]
    upper_bound: float
    limits: NotRequired[list[LimitUse]]


@dataclass(frozen=True)
class Allocation:
    """Who gets which offer under a rule, and the totals."""

    model: str
    assignments: pl.DataFrame
    """`offer`, `cost`, `uplift` and `reason`: one row for each user, in the order given."""
    spend: Decimal
    worst_case_spend: Decimal | None
    """If everyone converts; only where an offer is charged later, and each has a cap."""
    incremental: Interval
    """The outcomes gained in all, as held-out rows like the recipients showed them."""
    profit: Interval | None
    """From `incremental`, where there is a value."""
    expected_uplift: float
    """The sum of the recipients' shrunk `uplift`."""
    expected_profit: float | None
    upper_bound: float
    """The solver's bound on what is maximised: profit if there is a value, else uplift."""
    limits: list[LimitUse] | None = None
    """Each of the rule's limits, if it has any."""

    def summary(self) -> AllocationTotals:
        fields = {k: v for k, v in vars(self).items() if k != "assignments" and v is not None}
        return cast(AllocationTotals, fields)

    def issued(self) -> Counter[str | None]:
        return count_offers(self.assignments)

    @classmethod
    def of(
        cls, manifest: Manifest, rule: Rule, solved: Solved, blocks: Sequence[AssignedBlock]
    ) -> Self:
        offers = rule.offers_for(manifest)
        value = rule.value
        by_offer = zip(*(block.recipients for block in blocks), strict=True)
        recipients = [reduce(add, parts) for parts in by_offer]
        incremental = held_out_total(calibrations(manifest, offers), recipients)
        spend = as_money(sum(block.cost for block in blocks))
        uplift = sum(block.uplift for block in blocks)
        at_worst = None
        capped = all(offer.face is not None for offer in offers.values())
        if capped and any(offer.deferred for offer in offers.values()):
            by_cost = zip(face_costs(offers).tolist(), recipients, strict=True)
            at_worst = as_money(sum(face * int(some.users.sum()) for face, some in by_cost))
        limits = None
        if isinstance(solved, GatheredSolution):
            limits = list(map(Limit.with_use, rule.limits, solved.used.tolist(), strict=True))
        return cls(
            model=manifest.version,
            assignments=pl.concat(block.assignments for block in blocks),
            spend=spend,
            worst_case_spend=at_worst,
            incremental=incremental,
            profit=None if value is None else profit_of(incremental, value, float(spend)),
            expected_uplift=uplift,
            expected_profit=None if value is None else value * uplift - float(spend),
            upper_bound=solved.upper_bound,
            limits=limits,
        )


@dataclass(frozen=True)
class ScoredBlock:
    """One block of users, under a rule."""

    values: OfferValues
    predicted: Floats
    """[users, offers]: the model's raw uplift."""
    keys: Keys
    within: Flags
    """[users, limits]"""

    @classmethod
    def of(
        cls,
        manifest: Manifest,
        scores: Scores,
        ids: Sequence[str] | pl.Series,
        rule: Rule,
        standing: Standing,
    ) -> Self:
        offers = permitted_offers(manifest, rule)
        values = OfferValues.of(manifest, scores, offers, rule.value, rule.force)
        values = values.restricted(rule, standing.eligible)
        return cls(values, scores.for_arms(manifest, offers).uplift, keys_of(ids), standing.within)

    @property
    def block(self) -> Block:
        arrays = self.values.gains, self.values.costs, self.keys
        return LimitedBlock(*arrays, self.within) if self.within.shape[1] else Block(*arrays)

    def assigned(self, manifest: Manifest, rule: Rule, solved: Solved) -> AssignedBlock:
        values = self.values
        offers = rule.offers_for(manifest)
        offer = solved.offers(self.block)
        chosen = offer != NOBODY
        picked = (np.arange(len(offer)), offer)
        cost = values.costs[picked] * chosen
        uplift = values.uplift[picked]
        outbid = "top_k" if solved.served == rule.top_k else "budget"
        reason = values.passed + chosen
        if isinstance(solved, GatheredSolution):
            reason[solved.kept_by_a_limit(self.block)] = len(RULED_OUT) + 2
        reasons = pl.Series([*RULED_OUT, outbid, "selected", "limit"]).gather(reason)
        assignments = pl.DataFrame(
            {
                "offer": pl.Series([None, *offers], dtype=pl.String).gather(offer + 1),
                "cost": cost / UNIT,
                "uplift": pl.Series(np.where(chosen, uplift, np.nan), nan_to_null=True),
                "reason": reasons,
            }
        )
        recipients = [
            Recipients.of(arm, self.predicted[:, index].compress(offer == index))
            for index, arm in enumerate(calibrations(manifest, offers))
        ]
        return AssignedBlock(assignments, int(cost.sum()), float(uplift[chosen].sum()), recipients)


def count_offers(assignments: pl.DataFrame) -> Counter[str | None]:
    """How many users got each offer, and how many None."""
    return Counter(dict(assignments["offer"].value_counts().iter_rows()))


def solve_rule(each: MapBlocks, users: int, manifest: Manifest, rule: Rule) -> Solved:
    """Solve for users who are held in blocks, under the rule's budget, `top_k` and limits."""
    if rule.limits:
        return solve_gathered(each, rule, rule.scopes_for(manifest))
    budget = None if rule.budget is None else budget_units(rule.budget)
    return solve_blocks(each, users, budget, rule.top_k)


def allocate(
    manifest: Manifest,
    scores: Scores,
    ids: Sequence[str] | pl.Series,
    rule: Rule,
    standing: Standing | None = None,
) -> Allocation:
    """`ids` are distinct, and break ties: the answer does not depend on the users' order.

    A rule with conditions needs the users' `standing` under them.
    """
    if standing is None:
        if rule.named_fields:
            raise IdumError(f"Conditions on {listed(rule.named_fields)} need the users' fields.")
        standing = rule.unconditioned(len(ids))
    spans = [slice(start, start + BLOCK_USERS) for start in range(0, len(ids) or 1, BLOCK_USERS)]
    parts = [ScoredBlock.of(manifest, scores[at], ids[at], rule, standing[at]) for at in spans]
    solved = solve_rule(lambda work: [work(part.block) for part in parts], len(ids), manifest, rule)
    blocks = [part.assigned(manifest, rule, solved) for part in parts]
    return Allocation.of(manifest, rule, solved, blocks)
