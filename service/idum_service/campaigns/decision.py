"""What a campaign tells a user, and what it keeps of that.

A file makes one of these for each user, so they are structs that the garbage collector skips.
"""

import msgspec

TURNED_AWAY = ("price", "budget", "limit")
"""The reasons that mean that an offer was worth making, but there was no room for it."""
BARRED = ("ineligible", "cooldown")
"""The reasons that keep a user out of the experiment, until they are sent again and pass."""


class Answer(msgspec.Struct, gc=False):
    offer: str | None
    cost: int
    """In millionths."""
    uplift: float | None
    """Predicted for the offer, or for the one that a held-out user would have got."""
    reason: str

    @property
    def offer_uplift(self) -> float | None:
        """None for a user with no offer, held out or not."""
        return self.uplift if self.offer else None


class Decision(Answer):
    """An answer that is stored, with what the next model needs to learn from it."""

    chances: str
    """The user's chance of each offer, as JSON."""
    intended: str | None
    """The offer that the user gets unless held out. It is drawn independently of the hold-out."""
    baseline: float | None
    """The outcome that the model predicts with no offer."""
    within_limits: bytes | None = None
    prospects: bytes | None = None
    """These two are for a campaign with limits. See `database.tables`."""


def no_offer(reason: str) -> Answer:
    return Answer(None, 0, None, reason)
