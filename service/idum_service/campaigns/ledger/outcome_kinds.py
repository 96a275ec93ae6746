"""Whether outcomes are of the kind that the campaign's model predicts: yes or no, or an amount."""

import math

import numpy as np
import polars as pl
from msgspec.structs import replace

from idum.arrays import Floats
from idum.bundle.manifest import OutcomeKind
from idum.errors import quoted
from idum.tables import values
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.state import ModelFacts

FEWEST_ONES = 5
FEWEST_AMOUNTS = 20
TOO_LARGE = 10
"""Times the typical amount in the log. No campaign moves the median so far; a unit does."""
SURPRISE = 60
"""Ones in a row, times how far the log's typical outcome is above 1, that cannot be amounts."""


def wrong_kind(facts: ModelFacts | None, outcomes: Floats, in_words: bool = False) -> str | None:
    """What is wrong, if anything. Outcomes `in_words` were given as yes, no, true or false."""
    others = outcomes[(outcomes != 0) & (outcomes != 1)]
    if facts is None:
        if not len(others):
            return None
        return (
            "The campaign's model is needed to tell whether its outcomes may be amounts. "
            "Name its store with --store or IDUM_STORE."
        )
    if facts.kind is None:
        return None
    name = quoted(facts.outcome)
    if facts.kind == "binary":
        if not len(others):
            return None
        return (
            f"The campaign's outcome {name} is yes or no, so each must be 1 or 0; "
            f"{len(others):,} are not, such as {others[0]:g}. Send 1 for a user who had it at all."
        )
    if in_words or (not len(others) and _too_many_ones(facts, int(outcomes.sum()))):
        return (
            f"The campaign's outcome {name} is an amount, and these are all yes or no (1 or 0). "
            "Send each user's total amount."
        )
    if len(others) >= FEWEST_AMOUNTS and (median := np.median(others)) > TOO_LARGE * _typical(
        facts
    ):
        return (
            f"The campaign's outcome {name} was about {_typical(facts):,.0f} where there was any, "
            f"and these are about {median:,.0f}. Send them in that unit, not in "
            "cents or another currency."
        )
    return None


def wrong_kind_of_orders(
    facts: ModelFacts | None, amounts: Floats, totals: Floats, in_words: bool
) -> str | None:
    """The same for orders' `amounts`, which add up to users' `totals`. Any can tell yes from no."""
    if facts and facts.kind == "binary":
        return None
    # Ones may add up to a count of orders, but not to revenue.
    if facts is None or (np.isin(amounts, (0, 1)).all() and _typical(facts) > TOO_LARGE):
        return wrong_kind(facts, amounts, in_words)
    return wrong_kind(facts, totals, in_words)


def is_in_words(cells: pl.Series) -> bool:
    """Whether a column has yes, no, true or false."""
    spellings = cells.cast(pl.String).drop_nulls()
    spellings = spellings.filter(spellings.cast(pl.Float64, strict=False).is_null()).unique()
    return any(values.folded(text) in values.TRUTH for text in spellings)


def learn_kind(campaign: Campaign, outcomes: Floats) -> None:
    """A campaign with no model goes by the first outcomes that are enough to tell their kind."""
    facts = campaign.state.facts
    some = outcomes[outcomes != 0]
    if facts is None or facts.kind is not None or len(some) < FEWEST_AMOUNTS:
        return
    users = max(campaign.state.decided, len(outcomes))
    mean = float(some.sum()) / users
    spread = math.sqrt(max(0.0, float(some @ some) / users - mean**2))
    kind: OutcomeKind = "binary" if (some == 1).all() else "amount"
    campaign.state.facts = replace(facts, kind=kind, mean=mean, spread=spread)


def _typical(facts: ModelFacts) -> float:
    """E[y^2] / E[y] in the model's log: 1 for yes or no, and no less than a buyer's mean."""
    return (facts.mean**2 + facts.spread**2) / (abs(facts.mean) or 1)


def _too_many_ones(facts: ModelFacts, ones: int) -> bool:
    """A small count, such as of orders, may well be 1 many times over. Revenue may not."""
    typical = _typical(facts)
    return ones >= FEWEST_ONES and typical > 1.5 and ones * (typical - 1) >= SURPRISE
