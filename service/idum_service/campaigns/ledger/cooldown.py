"""Who has had an offer from another campaign too recently for this one's `cooldown`.

A held-out user counts as having had the offer that they were meant for. Otherwise the next campaign
would reach the hold-out and pass over the recipients, and hide the first one's effect.
"""

import sqlalchemy as sa

from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.ledger.rows import OfferedRow
from idum_service.campaigns.ledger.storage import Keyed, Ledger, Scope
from idum_service.campaigns.terms import Terms
from idum_service.database.tables import campaigns, decisions

LOCK = 0x1D04
_take_turns = sa.select(sa.func.pg_advisory_xact_lock(LOCK))


def cooling(
    ledger: Ledger, connection: sa.Connection, campaign: Campaign, users: Keyed, date: float
) -> set[bytes]:
    """The keys of the users who may get nothing at that `date`."""
    if not campaign.terms.cooldown:
        return set()
    since = date - campaign.terms.cooldown.total_seconds()
    others = Scope([campaign.id], others=True)
    return {
        key
        for key, row in ledger.lookup(connection, decisions, OfferedRow, others, users)
        if row.decided > since and row.counts_as_offered
    }


def take_turns(connection: sa.Connection, campaign: Campaign) -> None:
    """Two campaigns with a cooldown must not decide for a user at once. SQLite has one writer."""
    if campaign.terms.cooldown and connection.dialect.name == "postgresql":
        connection.execute(_take_turns)


def is_followed(connection: sa.Connection, campaign: Campaign) -> bool:
    """Whether a campaign with a cooldown has decided while this one's windows were open."""
    dates = decisions.c.decided
    ours = decisions.c.campaign == campaign.id
    others = sa.select(campaigns.c.id, campaigns.c.terms).where(campaigns.c.id != campaign.id)
    cooled = [
        id
        for id, terms in connection.execute(others.where(campaigns.c.terms.contains("cooldown")))
        if Terms.model_validate_json(terms).cooldown
    ]
    if (
        not cooled
        or (first := connection.scalar(sa.select(sa.func.min(dates)).where(ours))) is None
    ):
        return False
    last = connection.execute(sa.select(sa.func.max(dates)).where(ours)).scalar_one()
    meanwhile = dates.between(first, last + campaign.terms.outcome_window.total_seconds())
    return bool(
        connection.scalar(sa.exists().where(decisions.c.campaign.in_(cooled), meanwhile).select())
    )
