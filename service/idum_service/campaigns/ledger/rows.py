"""The parts of a row that are read or written. A field is a column of `database.tables`."""

import msgspec

from idum_service.campaigns.decision import Answer


class CampaignRow(msgspec.Struct):
    """All of a campaign that can change. `terms` and `state` are JSON."""

    model: str
    terms: str | None
    """None where they have not changed."""
    budget: int
    spent: int
    state: str


class KeyRow(msgspec.Struct, gc=False):
    """A decision or an exclusion, where it only matters that it is there."""

    key: bytes


class AlikeRow(KeyRow):
    """An exclusion, with the hash of its id's loose spelling."""

    alike: bytes


class AnswerRow(Answer):
    """A decision, to be given again."""

    key: bytes


class DatedRow(KeyRow):
    decided: float


class OfferedRow(DatedRow):
    """A decision of any campaign, as a cooldown sees it."""

    offer: str | None
    intended: str | None
    reason: str
    reconsidered: bool

    @property
    def counts_as_offered(self) -> bool:
        """A user who was reconsidered has an offer, or is in a hold-out of their own."""
        return bool(self.offer or self.reconsidered or (self.intended and self.reason == "holdout"))


class WaitingRow(KeyRow):
    """A decision that may be made again."""

    serial: int
    reason: str
    user_id: str | None
    outcome: float | None


class ChargeRow(KeyRow):
    """A decision whose cost is to be settled."""

    serial: int
    offer: str | None
    cost: int
    charged: int
    decided: float
    outcome: float | None
    reported_cost: int | None
    granted: int | None
    within_limits: bytes | None

    @property
    def discount(self) -> int | None:
        """What the offer really cost, if checkout has asked for it or an outcome has told."""
        known = [cost for cost in (self.granted, self.reported_cost) if cost is not None]
        return max(known, default=None)

    @property
    def owed(self) -> int:
        """For an offer that is charged on conversion: the part of its cost that is not reserved."""
        discount = self.discount
        return discount if discount is not None else self.cost if self.outcome else 0


class NewRow(KeyRow):
    """A decision as it is first stored."""

    campaign: int
    decided: float
    model: str
    offer: str | None
    cost: int
    uplift: float | None
    reason: str
    charged: int
    chances: str
    user_id: str
    features: str
    intended: str | None
    baseline: float | None
    within_limits: bytes | None
    prospects: bytes | None
