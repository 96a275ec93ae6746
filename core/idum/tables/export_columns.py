"""The columns that a campaign's export adds to a log.

The service writes them; training reads them.
"""

PREFIX = "idum_"
"""A column that starts so is bookkeeping, and never a feature."""
PROPENSITY = "propensity"
DECIDED = f"{PREFIX}decided"
DISCOUNT = f"{PREFIX}discount"
"""What the user's offer really cost. Blank where that is not known."""


def chance_column(arm: str) -> str:
    """The probability that each row had of getting this arm."""
    return f"{PREFIX}chance_{arm}"
