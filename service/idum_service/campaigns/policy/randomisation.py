"""The second step: who is held out, who is explored uniformly, and every user's exact chances."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from idum.allocation.offer_values import face_costs
from idum.arrays import Floats, Indices
from idum_service.campaigns.policy.outlook import Outlook
from idum_service.campaigns.terms import Terms


@dataclass(slots=True)
class Draws:
    """Each is [users], uniform on 0 to 1, and the same whenever that user is drawn for."""

    group: Floats
    """The lowest are held out, and the highest explored."""
    arm: Floats
    """Picks the arm, where there is a choice."""
    margin: Floats
    """Settles who is served, among users whose gain just meets the price."""
    turn: Floats
    """The order of deciding, so that the order of a request does not matter."""

    @classmethod
    def of(cls, keys: Sequence[bytes], salt: bytes, purpose: bytes = b"") -> Self:
        """From a hash of each user's key. Another `purpose` gives independent draws."""
        salted = hashlib.blake2b(digest_size=16, salt=salt, person=purpose)
        digests = bytearray()
        for key in keys:
            digest = salted.copy()
            digest.update(key)
            digests += digest.digest()
        return cls(*np.frombuffer(digests, "<u4").reshape(-1, 4).T / 2**32)

    def further(self, count: int) -> Floats:
        """[users, count]: more draws, made of the last digits of `margin`."""
        return self.margin[:, None] * (4_099 * np.sqrt(2.0 + np.arange(count) * np.pi)) % 1

    def __getitem__(self, users: Indices | slice) -> Draws:
        return Draws(self.group[users], self.arm[users], self.margin[users], self.turn[users])


class Exploration(NamedTuple):
    """The share of the users to come who are explored, and what that will cost in all."""

    share: float
    cost: float


class Design(NamedTuple):
    """The probabilities with which a user is randomised."""

    holdout: float
    explore: float
    offers: tuple[float, ...]
    """Their chance of getting each offer by exploration. Control has the rest of `explore`."""


@dataclass(slots=True)
class Lots:
    """How the draws fell. Each list is [users]."""

    held_out: list[bool]
    explored_arm: list[int | None]
    """0 for control, or 1 more than the offer's index. None for a user who is not explored.

    It is drawn for held-out users too, as what they would have got.
    """
    designs: list[Design]


def cost_to_explore(terms: Terms, usual_cost: float | None = None) -> float:
    """For one user, who is as likely to get control as any one offer."""
    offers = len(terms.offers)
    total = sum(face_costs(terms.offers).tolist()) if usual_cost is None else usual_cost * offers
    return total / (1 + offers)


def plan_exploration(outlook: Outlook) -> Exploration:
    """It thins out, rather than stopping half-way, where its share of the budget is small."""
    if not (uniform := outlook.terms.uniform):
        return Exploration(0.0, 0.0)
    share = uniform.users
    at_full_rate = (
        share * outlook.to_come.users * cost_to_explore(outlook.terms, outlook.usual_cost)
    )
    cost = min(at_full_rate, max(0, min(outlook.left_to_explore, outlook.left)))
    return Exploration(float(share * cost / at_full_rate if at_full_rate else share), cost)


def randomise(draws: Draws, terms: Terms, explore: float) -> Lots:
    """Hold out the terms' share of the users, and give the share `explore` an arm uniformly."""
    arms = 1 + len(terms.offers)
    design = Design(terms.holdout, explore, (explore / arms,) * len(terms.offers))
    groups = draws.group.tolist()
    # The top of the hold-out is explored at the same rate as the top of the rest.
    inside = explore and terms.holdout * (1 - explore / (1 - terms.holdout))
    explored_arm = [
        int(arm * arms)
        if group >= 1 - explore or (explore and inside <= group < terms.holdout)
        else None
        for group, arm in zip(groups, draws.arm.tolist(), strict=True)
    ]
    held_out = [group < design.holdout for group in groups]
    return Lots(held_out, explored_arm, [design] * len(groups))


@lru_cache(maxsize=16_384)
def chances(
    offers: tuple[str, ...], tickets: tuple[int, ...], design: Design, explores: bool
) -> str:
    """A user's chance of each offer, as the JSON that is stored. Control has what they leave.

    `tickets` are those of control and each offer. Without `explores`, there was no money for
    uniform exploration at the user's turn.
    """
    exploited = 1 - design.holdout - design.explore * explores
    by_offer = {
        offer: explored * explores + held / sum(tickets) * exploited
        for offer, explored, held in zip(offers, design.offers, tickets[1:], strict=True)
    }
    return json.dumps(by_offer, separators=(",", ":"))
