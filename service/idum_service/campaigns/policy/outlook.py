"""What the steps know of a campaign: its terms, its money, and whom that money must last for."""

from collections.abc import Sequence
from dataclasses import dataclass

from idum.allocation.limits import Scopes
from idum_service.campaigns.demand import DemandHistogram
from idum_service.campaigns.terms import Terms


@dataclass(slots=True)
class Outlook:
    """Money is in millionths."""

    terms: Terms
    left: int
    """What may still be issued."""
    left_to_explore: int
    """What uniform exploration has not yet spent of its share of the budget."""
    to_come: DemandHistogram
    """The users who are still to get their first decision, the present ones included."""
    waiting: DemandHistogram
    """Those who are still to be considered again."""
    top: float
    """The upper edge of the histograms' best bin."""
    usual_cost: float | None = None
    """What an offer takes from the budget on average, if that is not the same for every user."""
    scopes: Scopes | None = None
    """Of the limits, if there are any."""
    rooms: Sequence[int] = ()
    """What may still be issued under each of them."""
    prices: Sequence[float] = ()
    """The budget's and then the limits', once enough users have been seen to plan them."""
