"""The discounts that outcomes and orders say were really paid, and the slips that they may hold."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from idum.allocation.money import UNIT
from idum.arrays import Floats
from idum.errors import IdumError, quoted
from idum.tables import values
from idum_service.campaigns.campaign import Campaign

LARGEST = 1e9
FEWEST_COSTS = 3
TIMES_FACE = 10
"""Several orders may each have had the discount. A typical user's so many is another unit."""
TIMES_EXPECTED = 500
"""The same for what an uncapped percentage was expected to cost, used or not."""


def read_costs(cells: pl.Series) -> Floats:
    """NaN for a blank."""
    costs = values.numbers(cells)
    text = cells.cast(pl.String)
    odd = text.filter(text.cast(pl.Float64, strict=False).is_null()).drop_nulls()
    for cell in odd.unique(maintain_order=True):
        if values.folded(cell) in values.TRUTH or values.is_date(cell):
            problem = f"{quoted(cell)} is not an amount. Name the column of the discounts paid"
            raise values.at_row(cells.name, (text.index_of(cell) or 0) + 1, problem)
    return costs


def check_costs(costs: Floats, refunds: np.ndarray | bool = False) -> None:
    """Only the orders that are `refunds` may take a discount back."""
    if len(large := costs[np.abs(costs) > LARGEST]):
        raise IdumError(f"A cost is at most {LARGEST:g}; got {large[0]:g}. Nothing was stored.")
    paid = costs[np.logical_not(refunds) & (np.abs(costs) > 0)]
    if len(negative := paid[paid < 0]):
        cure = "Send what the offer took off."
        if len(negative) == len(paid) > 1:
            cure = "Every discount here has a minus sign: take the signs off."
        raise IdumError(f"A cost is 0 or more; got {negative[0]:g}. {cure} Nothing was stored.")


def in_units(costs: Floats) -> pl.Series:
    """In millionths, with null for a blank."""
    return pl.Series("cost", np.round(costs * UNIT), nan_to_null=True).cast(pl.Int64)


def check_unit(campaign: Campaign, paid: Iterable[tuple[str | None, int, int | None]]) -> None:
    """Refuse cents. `paid` has an offer, what it was expected to cost, and what it did."""
    faces = {name: offer.face for name, offer in campaign.terms.offers.items()}
    bounds = [
        (cost, TIMES_FACE * face if (face := faces[offer]) else TIMES_EXPECTED * expected)
        for offer, expected, cost in paid
        if offer and cost and cost > 0
    ]
    beyond = [cost for cost, bound in bounds if cost > bound > 0]
    if len(beyond) >= FEWEST_COSTS and 2 * len(beyond) > len(bounds):
        raise IdumError(
            f"These costs are about {np.median(beyond) / UNIT:,.0f} for each user, far more than "
            "the offers take off. Send the discounts, in the budget's unit and not in cents. "
            "Nothing was stored."
        )
