"""What is left of the budget and of each limit while a round's users take their turns."""

from collections.abc import Sequence

import numpy as np

from idum.arrays import Flags
from idum_service.campaigns.policy.eligibility import Options
from idum_service.campaigns.policy.outlook import Outlook


class Headroom:
    """For some users, each known by their index in the `options`."""

    def __init__(self, options: Options, outlook: Outlook) -> None:
        self.left = outlook.left
        self._options = options
        self._rooms = list(outlook.rooms)
        self._tight: list[tuple[int, bool, list[bool], list[bool]]] = []
        """The limits that this round could fill: index, whether it counts, offers, and users."""
        if options.within is not None and (scopes := outlook.scopes):
            dearest = options.costs.max(1)
            most = np.where(scopes.counts, options.within.sum(0), dearest @ options.within)
            self._tight = [
                (i, scopes.counts.item(i), scopes.covers[i].tolist(), options.within[:, i].tolist())
                for i in np.flatnonzero(most > self._rooms).tolist()
            ]

    def shut(self, users: slice) -> Flags | None:
        """[users, offers]: those that a limit has no room for. None if there is room for all."""
        if not self._tight:
            return None
        costs = self._options.costs[users]
        shut = np.zeros(costs.shape, bool)
        for index, counts, covers, within in self._tight:
            too_much = (1 if counts else costs) > self._rooms[index]
            shut |= too_much & np.array(covers) & np.array(within[users])[:, None]
        return shut

    def fits(self, user: int, offer: int, cost: int) -> bool:
        """In the budget, and in each of the user's limits."""
        return cost <= self.left and all(
            (1 if counts else cost) <= self._rooms[index]
            for index, counts, covers, within in self._tight
            if within[user] and covers[offer]
        )

    def overdrawn_by(self, user: int, tickets: Sequence[int], costs: Sequence[int]) -> bool:
        """Whether the user holds a ticket for an offer that no longer fits."""
        return (bool(self._tight) or max(costs) > self.left) and any(
            tickets[1 + offer] and not self.fits(user, offer, cost)
            for offer, cost in enumerate(costs)
        )

    def take(self, user: int, offer: int, cost: int) -> None:
        self.left -= cost
        for index, counts, covers, within in self._tight:
            if within[user] and covers[offer]:
                self._rooms[index] -= 1 if counts else cost
