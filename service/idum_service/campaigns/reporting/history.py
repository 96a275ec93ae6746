"""Every campaign's closed decisions, for training to learn from."""

from functools import partial

import numpy as np
import polars as pl
import sqlalchemy as sa

from idum.arrays import Flags
from idum.bundle.store import Store
from idum.errors import Conflict, IdumError
from idum.tables.campaign_logs import OUTCOME, CampaignLog, History
from idum_service.campaigns.ledger.storage import Ledger
from idum_service.campaigns.reporting.export import Export
from idum_service.database.connection import Database, DatabaseUnavailable
from idum_service.database.tables import decisions, erased


def read_history(ledger: Ledger, store: Store, latest: int | None = None) -> History:
    """Oldest first: all the campaigns that have a log to give, or only the `latest` so many.

    A campaign whose export would be refused is left out, with the reason.
    """
    logs: list[CampaignLog] = []
    left_out = {}
    for campaign in sorted(ledger.all(), key=lambda campaign: -campaign.id):
        if len(logs) == latest:
            break
        try:
            logs.append(_closed_log(Export.of(ledger, store, campaign.name)))
        except DatabaseUnavailable:
            raise
        except IdumError as error:
            left_out[campaign.name] = str(error)
    keys = _erased_keys(ledger.database)
    return History(logs[::-1], left_out, partial(_among, ledger.database, keys), len(keys))


def _closed_log(export: Export) -> CampaignLog:
    rows = pl.concat(export.pages())
    campaign = export.campaign
    if rows.is_empty():
        raise Conflict(
            "None of its outcomes is final yet. If they are, shorten its outcome window with "
            "`campaign update --outcome-window`."
        )
    facts = campaign.state.facts
    kind = facts.kind if facts and campaign.model else None
    offers = campaign.terms.offers
    sizes = {name: float(offer.percent or offer.cost or 0) for name, offer in offers.items()}
    in_percent = {offer.percent is not None for offer in offers.values()}
    return CampaignLog(
        name=campaign.name,
        rows=rows,
        costs=sizes if len(in_percent) == 1 else {},
        in_percent=in_percent == {True},
        model=campaign.model,
        outcome=export.names.outcome,
        outcome_kind=kind or ("binary" if rows[OUTCOME].is_in([0.0, 1.0]).all() else "amount"),
        lower_is_better=bool(facts and facts.lower_is_better),
    )


def _erased_keys(database: Database) -> set[bytes]:
    """Before the table `erased`, a deleted user was marked only in their decisions."""
    marked = sa.select(decisions.c.key).where(decisions.c.user_id.is_(None))
    with database.reading() as connection:
        return set(connection.scalars(sa.union(sa.select(erased.c.key), marked)))


def _among(database: Database, keys: set[bytes], ids: pl.Series) -> Flags:
    if not keys:
        return np.zeros(len(ids), bool)
    return np.array([key in keys for key in database.hashes(ids.fill_null(""))], bool)
