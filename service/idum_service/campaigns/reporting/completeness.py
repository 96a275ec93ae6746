"""Notice a group of users whose outcomes were left out, which would pass for an effect.

A user with no outcome counts as zero, so a file may list buyers alone. Three signs tell a gap from
that, and from a real effect:

- Nearly everyone in one group has an outcome, zeros included, and in another group many have none.
- Users whom the policy meant to get nothing got nothing both in the hold-out and outside it, so
  they must buy alike in both.
- A group has next to no buyers, where the other groups and the model's own log lead one to expect
  many.

Only the second sign holds against a group in which nearly everyone has an outcome. It rests on the
lottery, so zeros that were filled in cannot excuse it.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import polars as pl
import sqlalchemy as sa

from idum.arrays import Floats
from idum.errors import quoted
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.ledger.outcome_kinds import wrong_kind
from idum_service.campaigns.reporting.effect import NEARLY_ALL, Cohort, Stage
from idum_service.campaigns.reporting.ledger_sums import LedgerSums
from idum_service.campaigns.reporting.sums import Sums
from idum_service.database.tables import decisions

EVIDENCE = math.log(1e4)
"""By Chernoff's bound, luck passes this log likelihood ratio less than once in 10,000."""
NEARLY_NONE = 0.05
STRAYS = 2
"""So many outcomes in a group are as good as none."""
FEWEST_EXPECTED = 12
"""With fewer outcomes to expect, their absence may be luck."""
CURE = "Send what every decided user really did, the hold-out too: 0 only if they did nothing."
RefusalCode = Literal[
    "no_outcomes",
    "wrong_outcome_kind",
    "recipients_only",
    "missing_outcomes",
    "no_holdout",
    "sample_ratio",
    "too_few_buyers",
]
SAMPLE_OUTCOMES = 10_000


@dataclass(frozen=True)
class Refusal:
    """Why no conclusion may be drawn, as a code and in words."""

    code: RefusalCode
    cause: str


@dataclass(frozen=True)
class Tally:
    """A group's users, those with an outcome, and those whose outcome is not 0."""

    users: int
    reported: int
    buyers: int

    @classmethod
    def of(cls, groups: pl.DataFrame, *conditions: pl.Expr) -> Self:
        return cls(*groups.filter(*conditions).select(pl.sum("users", "reported", "buyers")).row(0))

    @property
    def is_whole(self) -> bool:
        return self.reported >= NEARLY_ALL * self.users

    @property
    def has_zeros(self) -> bool:
        return self.reported - self.buyers > STRAYS


@dataclass(frozen=True)
class Reports:
    """What has been reported of a campaign's users, and for whom reports are still to come."""

    campaign: Campaign
    sums: LedgerSums
    groups: pl.DataFrame
    """Those of the `sums`, with three more flags. The users' outcomes are still `open`; they were
    decided `later` than anyone with an outcome; or one group's reports stop before them, so that
    they are `awaited`."""
    until: float
    """The outcomes of decisions up to this time are final."""
    horizon: float
    """Decisions up to this time can be compared: no group's reports stop short of it."""
    sample: Floats
    """Some of the outcomes that are not 0, by which their kind is told."""

    @classmethod
    def read(
        cls, connection: sa.Connection, campaign: Campaign, now: float, cuts: Iterable[float] = ()
    ) -> Self:
        """`cuts` are the times that `cohorts` may be asked to begin after."""
        closed_until = campaign.closed_until(now)
        last = _last_report(connection, campaign)
        ends = [
            (group, _last_report(connection, campaign, in_sql, decisions.c.decided <= last))
            for group, in_sql in _groups_that_report(campaign)
        ]
        cuts = [*cuts, closed_until, campaign.state.complete_until, last]
        sums = LedgerSums.read(connection, campaign, cuts + [end for _, end in ends])
        after = pl.col("after")
        groups = sums.groups.with_columns(open=after >= closed_until, later=after >= last)

        # A later mailing with no outcome at all has not been reported, whatever the clock says.
        until = closed_until
        if _is_overdue(groups.filter(~pl.col("later") | ~pl.col("open")), last):
            until = last
        stops = [end for group, end in ends if _is_overdue(groups.filter(group), end)]
        horizon = min([max(last, until), *stops])
        groups = groups.with_columns(open=after >= until, awaited=after >= horizon)
        sample = _sample(connection, campaign, groups)
        return cls(campaign, sums, groups, min(until, horizon), horizon, sample)

    @property
    def has_outcomes(self) -> bool:
        return bool(self.groups["reported"].sum())

    @property
    def open_windows(self) -> int:
        """The users whose outcomes are not final."""
        return Tally.of(self.groups, pl.col("after") >= self.until).users

    def cohorts(self, since: float = 0.0) -> list[Cohort]:
        """The decisions after that time, up to the horizon."""
        stages: dict[Stage, Sums] = {}
        for after, sums in self.sums.periods.items():
            if since <= after < self.horizon:
                stage = self._stage(after)
                stages[stage] = stages[stage] + sums if stage in stages else sums
        return [Cohort(stage, sums) for stage, sums in stages.items()]

    def _stage(self, after: float) -> Stage:
        if after >= self.until:
            return "open"
        return "complete" if after < self.campaign.state.complete_until else "closed"

    def up_to_horizon(self) -> Self:
        return replace(self, groups=self.groups.filter(~pl.col("awaited")))

    def refusal(self, closed_only: bool = False) -> Refusal | None:
        """Why the outcomes that there are cannot be trusted, if they cannot."""
        if problem := wrong_kind(self.campaign.state.facts, self.sample):
            return Refusal("wrong_outcome_kind", problem)
        # Zeros are often sent only once a window has closed, so the two are judged apart.
        reported = self.groups.filter(~pl.col("later"))
        closed, still_open = reported.filter(~pl.col("open")), reported.filter("open")
        again = Tally.of(self.groups, pl.col("reconsidered"))
        for groups in [closed] if closed_only and len(closed) else [closed, still_open]:
            if len(groups) and (refusal := _gap(groups, again, self.campaign)):
                return refusal
        return None


def _groups_that_report(campaign: Campaign) -> list[tuple[pl.Expr, sa.ColumnElement[bool]]]:
    """The groups whose outcomes may come by ways of their own, each for polars and for SQL."""
    held, offer = pl.col("held"), pl.col("offer")
    held_in_sql, offer_in_sql = decisions.c.reason == "holdout", decisions.c.offer
    return [
        (held, held_in_sql),
        (~held & offer.is_null(), ~held_in_sql & offer_in_sql.is_(None)),
        *((offer == name, offer_in_sql == name) for name in campaign.state.issued),
    ]


def _last_report(
    connection: sa.Connection, campaign: Campaign, *conditions: sa.ColumnElement[bool]
) -> float:
    """The time of the last decision that has an outcome, or 0."""
    column = decisions.c
    query = sa.select(column.decided).where(
        column.campaign == campaign.id, column.outcome.is_not(None), *conditions
    )
    return connection.scalar(query.order_by(column.decided.desc()).limit(1)) or 0.0


def _is_overdue(groups: pl.DataFrame, last_report: float) -> bool:
    """At the rate of the users up to the last report, those after it should have had outcomes."""
    earlier = Tally.of(groups, pl.col("after") < last_report)
    since = Tally.of(groups, pl.col("after") >= last_report)
    return earlier.users > 0 and since.users * earlier.reported / earlier.users >= FEWEST_EXPECTED


def _sample(connection: sa.Connection, campaign: Campaign, groups: pl.DataFrame) -> Floats:
    buyers, amounts = groups.select(pl.sum("buyers", "amounts")).row(0)
    query = sa.select(decisions.c.outcome).where(
        decisions.c.campaign == campaign.id, decisions.c.outcome.not_in((0.0, 1.0))
    )
    some = connection.scalars(query.limit(SAMPLE_OUTCOMES)).all() if amounts else []
    return np.array([*some, *[1.0] * min(buyers - amounts, SAMPLE_OUTCOMES)])


def _gap(groups: pl.DataFrame, again: Tally, campaign: Campaign) -> Refusal | None:
    """`again` are all who were considered again, whether or not they are among `groups`."""
    held, offer = pl.col("held"), pl.col("offer")
    facts = campaign.state.facts
    usual = facts.buyer_share if facts else 1.0
    untreated, treated = Tally.of(groups, offer.is_null()), Tally.of(groups, offer.is_not_null())
    none_at_all = treated.reported and untreated.users and not untreated.reported
    if none_at_all or _is_empty(untreated, treated, usual):
        return Refusal("recipients_only", f"Only users who got an offer have outcomes. {CURE}")

    hold_out, others = Tally.of(groups, held), Tally.of(groups, ~held, offer.is_null())
    few_inside, few_outside = _unlike(groups, again)
    few_inside = few_inside or _is_empty(hold_out, Tally.of(groups, ~held), usual)
    suspects = [
        ("in the hold-out", hold_out, few_inside),
        ("who got no offer, outside the hold-out", others, few_outside),
    ]
    for name in campaign.terms.offers:
        got = offer.eq_missing(name)
        # An offer may be for users who seldom buy, as the held-out ones who were meant for it show.
        meant = Tally.of(groups, held, pl.col("intended") == name)
        expected = min(usual, meant.buyers / meant.users) if meant.users else usual
        group = Tally.of(groups, got)
        few = _is_empty(group, Tally.of(groups, ~got), expected)
        suspects.append((f"who got {quoted(name)}", group, few))

    for name, group, few_buyers in suspects:
        # Zeros may have been sent for recipients alone, to free their reservations.
        peers = [peer for _, peer, _ in suspects] if group.has_zeros else [hold_out, others]
        if few_buyers and group.is_whole:
            return Refusal(
                "missing_outcomes",
                f"The users {name} have far fewer outcomes than users who are just like them and "
                "got nothing either. Zeros seem to stand for outcomes that were not recorded. "
                "Send what each of them really did.",
            )
        if not group.is_whole and (few_buyers or any(_has_gaps(group, peer) for peer in peers)):
            return Refusal(
                "missing_outcomes",
                f"Outcomes seem to be missing for the users {name}: {group.reported:,} of "
                f"{group.users:,} have one, too few beside the rest. {CURE}",
            )
    return None


def _unlike(groups: pl.DataFrame, again: Tally) -> tuple[bool, bool]:
    """Of users meant to get nothing: whether too few buy inside the hold-out, and outside it."""
    alike = pl.col("intended").is_null() & pl.col("offer").is_null() & ~pl.col("reconsidered")
    inside = Tally.of(groups, alike, pl.col("held"))
    outside = Tally.of(groups, alike, ~pl.col("held"))
    # Those who were considered again began outside, but their offers may have had a real effect.
    buyers, users = outside.buyers + again.buyers, outside.users + again.users
    ratio = 0.25 if again.users else 0.75
    return (
        _is_rarer(inside.buyers, inside.users, buyers, users, ratio),
        _is_rarer(buyers, users, inside.buyers, inside.users, ratio),
    )


def _is_empty(group: Tally, rest: Tally, usual_share: float) -> bool:
    if group.is_whole or not rest.users:
        return False
    if rest.is_whole and group.reported <= STRAYS and group.users >= 2 * FEWEST_EXPECTED:
        return True
    expected = group.users * min(rest.buyers / rest.users, usual_share)
    return expected >= FEWEST_EXPECTED and group.buyers <= max(STRAYS, NEARLY_NONE * expected)


def _has_gaps(group: Tally, peer: Tally) -> bool:
    gaps, peers_gaps = group.users - group.reported, peer.users - peer.reported
    return (
        peer.is_whole
        and peer.has_zeros
        and _is_rarer(peers_gaps, peer.users, gaps, group.users, 0.5)
    )


def _is_rarer(count: int, users: int, other_count: int, other_users: int, ratio: float) -> bool:
    """Whether the first rate is surely below `ratio` times the second.

    Given the two counts' total, the first is binomial.
    """
    if not (users and other_count):
        return False
    share = ratio * users / (ratio * users + other_users)
    total = count + other_count
    if count >= share * total:
        return False
    sides = ((count, share), (other_count, 1 - share))
    return sum(n * math.log(n / (total * part)) for n, part in sides if n) > EVIDENCE
