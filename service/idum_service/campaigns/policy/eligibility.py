"""The first step: what each user could be offered, what it would gain, and what it would cost."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from idum.allocation.offer_values import RULED_OUT, OfferValues, face_costs
from idum.arrays import Flags, Floats, Indices, Integers
from idum_service.campaigns import demand
from idum_service.campaigns.terms import Terms

_REASONS = np.array([*RULED_OUT, ""], object)


@dataclass(slots=True)
class Options:
    """The offers that are open to some users."""

    uplift: Floats
    """[users, offers], like the next two."""
    gains: Floats
    """Uplift, or profit where there is a value. 0 for an offer that is not to be made."""
    costs: Integers
    """What making the offer takes from the budget, in millionths."""
    ruled_out: NDArray[np.object_]
    """[users]: the reason why no offer is to be made at any price, or "" if one is."""
    baseline: Floats
    """[users]: the outcome expected with no offer."""

    def __len__(self) -> int:
        return len(self.gains)

    def __getitem__(self, users: Indices | Flags | slice) -> "Options":
        return Options(*(getattr(self, name)[users] for name in self.__slots__))

    def demand(self, top: float) -> demand.DemandHistogram:
        return demand.histogram(self.gains, self.costs, top)


def options_for(values: OfferValues, baseline: Floats, terms: Terms) -> Options:
    """Every offer takes its face value from the budget, even if it may never be redeemed."""
    costs = np.broadcast_to(face_costs(terms.offers), values.gains.shape)
    return Options(values.uplift, values.gains, costs, _REASONS[values.passed], baseline)
