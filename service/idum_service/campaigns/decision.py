"""What a campaign tells a user, and what it keeps of that.

A file makes one of these for each user, so they are structs that the garbage collector skips.
"""

import msgspec

TURNED_AWAY = ("price", "budget")
"""The reasons that mean that an offer was worth making, but there was no money for it."""


class Answer(msgspec.Struct, gc=False):
    offer: str | None
    cost: int
    """In millionths."""
    uplift: float | None
    reason: str


class Decision(Answer):
    """An answer that is stored, with what the next model needs to learn from it."""

    chances: str
    """The user's chance of each offer, as JSON."""
    intended: str | None
    """The offer that the policy chose, whatever the hold-out and exploration then did."""


def no_offer(reason: str) -> Answer:
    return Answer(None, 0, None, reason)
