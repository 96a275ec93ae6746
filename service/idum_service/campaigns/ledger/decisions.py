"""Read what a campaign already has to say to some users, and write its new decisions."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import sqlalchemy as sa
from msgspec.structs import astuple

from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.decision import BARRED, TURNED_AWAY, Answer, Decision, no_offer
from idum_service.campaigns.ledger import exclusions
from idum_service.campaigns.ledger.rows import AnswerRow, NewRow, WaitingRow
from idum_service.campaigns.ledger.storage import Keyed, Ledger
from idum_service.database.tables import decisions


@dataclass(frozen=True)
class Known:
    """A campaign, and its answers for some users, by their keys."""

    campaign: Campaign
    answers: dict[bytes, Answer] = field(default_factory=dict)
    waiting: dict[bytes, int] = field(default_factory=dict)
    """Those of `answers` who are to be considered again, each with their decision's serial."""
    new: set[bytes] = field(default_factory=set)
    """Those of `answers` who have just been decided."""
    barred: dict[bytes, int] = field(default_factory=dict)
    """Like `waiting`: those whom a rule kept out, and who get a first decision if they now pass."""

    def needs_decision(self, key: bytes) -> bool:
        return key not in self.answers or key in self.waiting or key in self.barred

    def closed(self, keys: Iterable[bytes], reason: str) -> Known:
        """The campaign decides for nobody, so those with no answer get this reason."""
        return Known(self.campaign, dict.fromkeys(keys, no_offer(reason)) | self.answers)


def read_known(
    ledger: Ledger,
    connection: sa.Connection,
    campaign: Campaign,
    users: Keyed,
    reconsider: bool,
    others: int = 0,
) -> Known:
    """The stored decision or exclusion of each user who has one.

    `others` of the campaign's decisions are known to be for other users. If that is all of them,
    none is looked up.
    """
    answers: dict[bytes, Answer] = {}
    if campaign.state.decided > others:
        for key, row in ledger.lookup(connection, decisions, AnswerRow, campaign, users):
            # Of several old decisions for one user, an offer counts, and then the user's own.
            if key not in answers or (row.offer and (row.key == key or not answers[key].offer)):
                answers[key] = row
    for key in exclusions.listed(ledger, connection, campaign, users):
        answers[key] = no_offer("excluded")
    if closure := campaign.closure(ledger.clock()):
        return Known(campaign, answers).closed(users, closure)
    reasons = BARRED + TURNED_AWAY * reconsider
    asked = {key: users[key] for key, answer in answers.items() if answer.reason in reasons}
    known = Known(campaign, answers)
    for key, old in ledger.lookup(connection, decisions, WaitingRow, campaign, asked):
        if old.key != key or not old.user_id:  # An erased user must stay so.
            continue
        if old.reason in BARRED:
            known.barred[key] = old.serial
        elif old.reason in reasons and not old.outcome:  # No offer causes what has already come.
            known.waiting[key] = old.serial
    return known


def new_row(
    campaign: Campaign, key: bytes, id: str, features: str, decision: Decision, date: float
) -> NewRow:
    offer = campaign.terms.offers.get(decision.offer or "")
    return NewRow(
        key=key,
        campaign=campaign.id,
        decided=date,
        model=campaign.model,
        offer=decision.offer,
        cost=decision.cost,
        uplift=decision.uplift,
        reason=decision.reason,
        charged=0 if offer and offer.charged == "on_redemption" else decision.cost,
        chances=decision.chances,
        user_id=id,
        features=features,
        intended=decision.intended,
        baseline=decision.baseline,
        within_limits=decision.within_limits,
        prospects=decision.prospects,
    )


def write(ledger: Ledger, connection: sa.Connection, known: Known, rows: Iterable[NewRow]) -> None:
    """The row of a user who was waiting or barred is replaced, and their window starts again."""
    added = []
    replaced = []
    for row in rows:
        if serial := known.waiting.get(row.key) or known.barred.get(row.key):
            replaced.append((*astuple(row), row.key in known.waiting, None, serial))
        else:
            added.append(astuple(row))
    columns = NewRow.__struct_fields__
    ledger.database.insert_rows(connection, decisions, columns, added)
    ledger.update_rows(connection, decisions, (*columns, "reconsidered", "outcome"), replaced)
