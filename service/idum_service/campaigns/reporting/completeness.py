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
from dataclasses import dataclass
from typing import Literal, Self

import polars as pl
import sqlalchemy as sa

from idum.errors import quoted
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.ledger.outcome_kinds import wrong_kind
from idum_service.database.tables import decisions

EVIDENCE = math.log(1e4)
"""By Chernoff's bound, luck passes this log likelihood ratio less than once in 10,000."""
NEARLY_ALL = 0.95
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
_GROUPS = pl.Schema(
    dict.fromkeys(["held", "reconsidered", "open", "later"], pl.Boolean)
    | {"intended": pl.String, "offer": pl.String, "outcome": pl.Float64, "users": pl.Int64}
)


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
        users, outcome = pl.col("users"), pl.col("outcome")
        sums = groups.filter(*conditions).select(
            users=users.sum(),
            reported=users.filter(outcome.is_not_null()).sum(),
            buyers=users.filter(outcome != 0).sum(),
        )
        return cls(*sums.row(0))

    @property
    def is_whole(self) -> bool:
        return self.reported >= NEARLY_ALL * self.users

    @property
    def has_zeros(self) -> bool:
        return self.reported - self.buyers > STRAYS


@dataclass(frozen=True)
class Reports:
    """A campaign's users, counted by group and outcome. Any yes/no campaign is a few rows."""

    campaign: Campaign
    groups: pl.DataFrame
    """`users` for each `intended` offer, `offer` and `outcome`, and for each of four flags: `held`
    out, `reconsidered`, with an `open` window, and decided `later` than anyone with an outcome."""
    until: float
    """The outcomes of decisions up to this time are final."""

    @classmethod
    def read(cls, connection: sa.Connection, campaign: Campaign, now: float) -> Self:
        column = decisions.c
        until = campaign.closed_until(now)
        ours = column.campaign == campaign.id
        last = sa.select(column.decided).where(ours, column.outcome.is_not(None))
        reported_until = connection.scalar(last.order_by(column.decided.desc()).limit(1))
        kinds = [
            column.reason == "holdout",
            column.reconsidered,
            column.decided > until,
            column.decided > (reported_until or 0.0),
            column.intended,
            column.offer,
            column.outcome,
        ]
        labelled = [kind.label(f"kind{i}") for i, kind in enumerate(kinds)]
        query = sa.select(*labelled, sa.func.count()).where(ours).group_by(*labelled)
        groups = pl.DataFrame(list(map(tuple, connection.execute(query))), _GROUPS, orient="row")

        # A later mailing with no outcome at all has not been reported, whatever the clock says.
        earlier = Tally.of(groups, ~pl.col("later"))
        overdue = Tally.of(groups, pl.col("later"), ~pl.col("open")).users
        if earlier.users and overdue * earlier.reported / earlier.users >= FEWEST_EXPECTED:
            return cls(campaign, groups.with_columns(open="later"), reported_until or until)
        return cls(campaign, groups, until)

    @property
    def has_outcomes(self) -> bool:
        return self.groups["outcome"].count() > 0

    def refusal(self, closed_only: bool = False) -> Refusal | None:
        """Why the outcomes that there are cannot be trusted, if they cannot."""
        outcomes = self.groups.drop_nulls("outcome")
        each = outcomes["outcome"].to_numpy().repeat(outcomes["users"].to_numpy())
        if problem := wrong_kind(self.campaign.state.facts, each):
            return Refusal("wrong_outcome_kind", problem)
        # Zeros are often sent only once a window has closed, so the two are judged apart.
        reported = self.groups.filter(~pl.col("later"))
        closed, still_open = reported.filter(~pl.col("open")), reported.filter("open")
        again = Tally.of(self.groups, pl.col("reconsidered"))
        for groups in [closed] if closed_only and len(closed) else [closed, still_open]:
            if refusal := _gap(groups, again, self.campaign):
                return refusal
        return None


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
