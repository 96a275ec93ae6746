"""The first step: what each user could be offered, what it would gain, and what it would cost."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from idum.arrays import Flags, Floats, Indices, Integers
from idum_service.campaigns import demand
from idum_service.campaigns.decision import BARRED
from idum_service.campaigns.policy.randomisation import Draws
from idum_service.campaigns.policy.scenarios import Belief
from idum_service.campaigns.sample import Sample

BLOCK_USERS = 500
"""So few that their scenarios stay in the processor's cache."""
JITTER = 0.01
"""Under limits, each gain is moved by up to this share, so that a price can part equal users."""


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
    allowed: Flags | None = None
    """[users, offers]: no rule forbids the offer. None if there is no such rule."""
    within: Flags | None = None
    """[users, limits]: the user meets the limit's conditions. None if there are no limits."""
    corrections: Floats | None = None
    """[offers]: what the expected costs were multiplied by, going by the redemptions so far."""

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
            None if self.allowed is None else self.allowed[users],
            None if self.within is None else self.within[users],
            self.corrections,
        )

    def allows(self, user: int, offer: int) -> bool:
        return self.allowed is None or self.allowed.item(user, offer)

    def only(self, allowed: Flags) -> Self:
        """With no gain from the other offers, in any scenario."""
        belief = self.belief
        return replace(
            self,
            gains=self.gains * allowed,
            belief=belief and Belief(belief.mean * allowed, belief.doubt * allowed, belief.errors),
            allowed=allowed
            & (np.ones(self.gains.shape, bool) if self.allowed is None else self.allowed),
        )

    def barring(self, users: Flags, reason: str) -> Self:
        """These users get nothing, for a reason in `BARRED`. An earlier such reason stands."""
        if not users.any():
            return self
        reasons = np.where(users & ~self.barred, reason, self.ruled_out)
        return replace(self.only(~users[:, None]), ruled_out=reasons)

    @property
    def barred(self) -> Flags:
        """[users]"""
        return np.array([reason in BARRED for reason in self.ruled_out.tolist()], bool)

    def jitter(self, draws: Draws) -> Floats:
        """[users, offers]: about 1, and the same whenever the user is drawn for."""
        return 1 + JITTER * (2 * draws.further(self.gains.shape[1]) - 1)

    def sample(self, draws: Draws) -> Sample:
        """Each user in one of their scenarios, for a campaign with limits."""
        assert self.within is not None
        gains = self.gains
        if belief := self.belief:
            drawn = draws.further(gains.shape[1] + 1)[:, -1] * len(belief.errors)
            gains = belief.mean + belief.doubt * belief.errors[drawn.astype(np.intp)]
        costs = self.costs.astype(np.float64)
        return Sample(gains * self.jitter(draws), costs, self.within, np.ones(len(self)))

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
