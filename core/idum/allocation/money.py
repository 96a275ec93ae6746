"""Money is an exact decimal outside, and a whole number of millionths inside."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from typing import Annotated

from pydantic import Field, WithJsonSchema

UNIT = 10**6
AS_NUMBER = WithJsonSchema({"type": "number"}, mode="serialization")
"""Answers give a decimal as a JSON number with every digit, where pydantic would write a string."""
Money = Annotated[Decimal, Field(ge=0, le=10**12, allow_inf_nan=False), AS_NUMBER]


def cost_units(cost: Decimal) -> int:
    """Rounded up, and a budget down, so that rounding never overspends."""
    return int(cost.quantize(Decimal(1) / UNIT, ROUND_CEILING) * UNIT)


def budget_units(budget: Decimal) -> int:
    """In millionths, rounded down."""
    return int(budget.quantize(Decimal(1) / UNIT, ROUND_FLOOR) * UNIT)


def as_money(units: int) -> Decimal:
    """Millionths as an exact decimal."""
    return Decimal(units) / UNIT
