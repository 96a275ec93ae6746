"""The parts of a row that are read or written. A field is a column of `database.tables`."""

import msgspec

from idum_service.campaigns.decision import Answer


class CampaignRow(msgspec.Struct):
    """All of a campaign that can change. `terms` and `state` are JSON."""

    model: str
    terms: str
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
