"""The first step: what each user could be offered, what it would gain, and what it would cost."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from idum.arrays import Flags, Floats, Indices, Integers
from idum_service.campaigns import demand
from idum_service.campaigns.policy.scenarios import Belief

BLOCK_USERS = 500
"""So few that their scenarios stay in the processor's cache."""


@dataclass(slots=True)
class Options:
    """The offers that are open to some users."""

    uplift: Floats
    """[users, offers], like the next two. NaN for an offer that the model does not know."""
    gains: Floats
    """Uplift, or profit where there is a value. 0 for an offer that is not to be made."""
    costs: Integers
    """What making the offer takes from the budget, in millionths."""
    ruled_out: NDArray[np.object_]
    """[users]: the reason why no offer is to be made at any price, or "" if one is."""
    baseline: Floats
    """[users]: the outcome expected with no offer. NaN with no model."""
    belief: Belief | None = None
    """What the gains might be, if offers are also made to find that out."""

    def __len__(self) -> int:
        return len(self.gains)

    def __getitem__(self, users: Indices | Flags | slice) -> Options:
        return Options(
            self.uplift[users],
            self.gains[users],
            self.costs[users],
            self.ruled_out[users],
            self.baseline[users],
            self.belief and self.belief[users],
        )

    def without_doubt(self) -> Self:
        """For decisions that are not to explore."""
        return replace(self, belief=None)

    def demand(self, top: float) -> demand.DemandHistogram:
        """What these users are expected to take: the mean over their scenarios."""
        if not self.belief:
            return demand.histogram(self.gains, self.costs, top)
        scenarios, offers = self.belief.errors.shape
        total = np.zeros(demand.BINS)
        for start in range(0, len(self), BLOCK_USERS):
            block = slice(start, start + BLOCK_USERS)
            gains = self.belief[block].gains().reshape(-1, offers)
            total += demand.histogram(gains, self.costs[block].repeat(scenarios, 0), top).demand
        return demand.DemandHistogram(total / scenarios, len(self))

    def top_rate(self) -> float:
        """The upper edge of the best bin of demand, for users like these."""
        belief = self.belief
        highest = belief.mean + belief.doubt * belief.errors.max(0) if belief else self.gains
        return demand.top_rate(highest, self.costs)
