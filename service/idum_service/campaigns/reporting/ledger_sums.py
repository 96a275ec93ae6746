"""Add up a campaign's decisions in the database, in one pass and in flat memory."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import msgspec
import numpy as np
import polars as pl
import sqlalchemy as sa

from idum.allocation.money import UNIT
from idum.arrays import Floats
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.decision import BARRED
from idum_service.campaigns.ledger import cooldown
from idum_service.campaigns.ledger.reservations import DISCOUNT, OWED
from idum_service.campaigns.reporting.sums import NO_OFFER, Sums, Totals
from idum_service.database.tables import decisions

PAGE_CELLS = 10_000
LEAST_CONTROL_CHANCE = 0.05
"""With no hold-out, a recipient with less of a chance of nothing has no controls to speak of."""
_KEYS = pl.Schema(
    {"after": pl.Int64, "held": pl.Boolean, "reconsidered": pl.Boolean}
    | {"intended": pl.String, "offer": pl.String}
)
_COUNTS = ("users", "reported", "buyers", "amounts")
_CELLS = pl.Schema(
    _KEYS | {"chances": pl.String} | dict.fromkeys([*Totals._fields, "amounts"], pl.Float64)
)


@dataclass(frozen=True)
class LedgerSums:
    """A campaign's decisions, in periods. A period is known by the time that it comes `after`."""

    groups: pl.DataFrame
    """A row for each period, `intended` offer and `offer`, and for whether the users are `held`
    out or were `reconsidered`. It counts the `users`, those with a `reported` outcome, the `buyers`
    and those whose outcomes are `amounts` other than 0 and 1, and has their total outcome `y`."""
    periods: dict[float, Sums]
    has_controls: bool
    """Every recipient had a fair chance of getting nothing."""

    @classmethod
    def read(cls, connection: sa.Connection, campaign: Campaign, cuts: Iterable[float]) -> Self:
        """The database adds up users with the same chances. Those cells are weighted here."""
        starts = sorted({0.0, *(cut for cut in cuts if cut > 0)})
        offers = list(campaign.terms.offers)
        shown = campaign.state.facts.shown if campaign.state.facts else ()
        predicted = [offer in shown for offer in offers]
        groups = _counted(pl.DataFrame(schema=_CELLS))
        periods: dict[float, Sums] = {}
        has_controls = True
        by_intention = bool(campaign.terms.holdout) and cooldown.is_followed(connection, campaign)
        query = _cells(campaign, starts).execution_options(yield_per=PAGE_CELLS)
        for page in connection.execute(query).partitions():
            cells = pl.DataFrame(list(map(tuple, page)), _CELLS, orient="row")
            groups = _counted(pl.concat([groups, _counted(cells)]))
            offer = cells["offer"].replace_strict(offers, range(len(offers)), default=NO_OFFER)
            got = offer.to_numpy().astype(np.int64)
            chances = _chances(cells["chances"], offers)
            has_controls &= bool((1 - chances[got != NO_OFFER].sum(1) > LEAST_CONTROL_CHANCE).all())
            totals = cells.select(Totals._fields).to_numpy()
            if by_intention:
                chances = _given_intention(campaign, cells, chances)
            control_chance = _control_chance(campaign, cells, chances)
            for period in cells["after"].unique():
                rows = (cells["after"] == period).to_numpy()
                sums = Sums.of(
                    totals[rows], got[rows], chances[rows], control_chance[rows], predicted
                )
                start = starts[period]
                periods[start] = periods[start] + sums if start in periods else sums
        after = pl.Series("after", starts, pl.Float64).gather(groups["after"])
        return cls(groups.with_columns(after), periods, has_controls)


def _cells(campaign: Campaign, starts: list[float]) -> sa.Select[Any]:
    """A row with no baseline, as those of release 0.2.0 are, has the mean of the model's log."""
    column = decisions.c
    facts = campaign.state.facts
    y = sa.func.coalesce(column.outcome, 0.0)
    b = sa.func.coalesce(column.baseline, facts.mean if facts and campaign.model else 0.0)
    latest_first = [(column.decided > start, i) for i, start in enumerate(starts)][::-1]
    # A hold-out gives every recipient controls. Their chances would then only make more cells.
    chances = sa.case((column.offer.is_(None), column.chances))
    keys = [
        sa.case(*latest_first, else_=0),
        column.reason == "holdout",
        column.reconsidered,
        column.intended,
        column.offer,
        chances if campaign.terms.holdout else column.chances,
    ]
    labelled = [key.label(f"key{i}") for i, key in enumerate(keys)]
    sums = {
        "users": sa.func.count(),
        "reported": sa.func.count(column.outcome),
        "buyers": sa.func.count(sa.func.nullif(column.outcome, 0)),
        "y": sa.func.sum(y),
        "yy": sa.func.sum(y * y),
        "yyy": sa.func.sum(y * y * y),
        "b": sa.func.sum(b),
        "bb": sa.func.sum(b * b),
        "yb": sa.func.sum(y * b),
        "uplift": sa.func.coalesce(sa.func.sum(column.uplift), 0.0),
        "predicted": sa.func.count(column.uplift),
        "charged": sa.func.sum(sa.cast(_paid(campaign), sa.Double)) / float(UNIT),
    }
    amounts = sa.func.count(sa.case((column.outcome.not_in((0.0, 1.0)), 1)))
    query = sa.select(*labelled, *(sums[name] for name in Totals._fields), amounts)
    if campaign.state.barred:  # They were never drawn for, so they are in neither group.
        query = query.where(column.reason.not_in(BARRED))
    return query.where(column.campaign == campaign.id).group_by(*labelled)


def _paid(campaign: Campaign) -> sa.ColumnElement[Any]:
    """What a decision has really cost. Until anything tells that of coupons, it is as expected."""
    column = decisions.c
    dearer = [offer for offer, more in campaign.state.surcharges.items() if more]
    cases = [
        (column.offer.in_(campaign.terms.charged("on_conversion")), OWED),
        (column.offer.in_(campaign.untold_offers), column.cost),
        (column.offer.in_(dearer), sa.func.coalesce(DISCOUNT, 0)),
    ]
    return sa.case(*cases, else_=column.charged)


def _counted(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.group_by(_KEYS.names()).agg(pl.col(_COUNTS).sum().cast(pl.Int64), pl.sum("y"))


def _chances(logged: pl.Series, offers: list[str]) -> Floats:
    """[cells, offers]"""
    texts = logged.fill_null("{}").str.join(",").item()
    each = msgspec.json.decode(f"[{texts}]", type=list[dict[str, float]])
    return np.array([[chances.get(offer, 0.0) for offer in offers] for chances in each])


def _given_intention(campaign: Campaign, cells: pl.DataFrame, chances: Floats) -> Floats:
    """The chances, given the offer that each user was meant for.

    Only the held-out users who were meant for an offer are then its controls. A later campaign's
    cooldown spares them as it does the recipients, and does not spare other users who got nothing.
    """
    intended = [cells["intended"].eq_missing(offer).to_numpy() for offer in campaign.terms.offers]
    meant = np.column_stack(intended) * (1 - campaign.terms.holdout)
    return np.where(cells["reconsidered"].to_numpy()[:, None], chances, meant)


def _control_chance(campaign: Campaign, cells: pl.DataFrame, chances: Floats) -> Floats:
    """[cells]: the chance of being among the controls, for a user who is.

    The caller chooses whom to reconsider, so those who are left of the users first turned away
    are no random sample. First decisions then have only the hold-out for their controls.
    """
    of_nothing = 1 - chances.sum(1)
    if not campaign.state.reconsidered:
        return of_nothing
    of_holdout = campaign.terms.holdout * cells["held"].to_numpy()
    return np.where(cells["reconsidered"].to_numpy(), of_nothing, of_holdout)
