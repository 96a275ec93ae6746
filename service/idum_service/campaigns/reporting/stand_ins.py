"""Stand-ins for the users whom a campaign will meet: a table's, or the model's held-out rows."""

from dataclasses import replace

import numpy as np

from idum.allocation.conditions import TableFields
from idum.allocation.limits import Standing
from idum.allocation.screening import FieldsSeen, check_fields
from idum.arrays import Matrix
from idum.bundle.files import HELD_OUT, Bundle
from idum.bundle.manifest import Manifest
from idum.errors import IdumError, listed
from idum.scoring.held_out import HeldOut
from idum.scoring.scorer import Scorer, Scores
from idum.tables import Table
from idum_service.campaigns.policy.adoption import SAMPLE_ROWS
from idum_service.campaigns.terms import Terms

MADE_UP_USERS = 2_000


def audience_like(
    bundle: Bundle, terms: Terms, users: Table | None
) -> tuple[Scores, Standing, int]:
    """A sample's scores and standing, and the number of rows that it was drawn from."""
    if users is None:
        if named := terms.named_fields:
            raise IdumError(
                f"The rules name {listed(named)}, and the model keeps no user's fields. Give a "
                "file of users like the audience with --users."
            )
        scores = stand_ins(bundle)[:SAMPLE_ROWS]
        return scores, terms.unconditioned(len(scores.baseline)), len(scores.baseline)
    scorer = Scorer(bundle)
    scorer.encoder.settle_moment(users)
    frame = users.read()
    fields = TableFields(frame)
    check_fields(terms, [FieldsSeen.of(terms, fields)])
    rows = np.random.default_rng(0).permutation(len(frame))[:SAMPLE_ROWS]
    return scorer(scorer.encoder.frame(frame)[rows]), terms.standing(fields)[rows], len(frame)


def stand_ins(bundle: Bundle) -> Scores:
    """The held-out scores, with each arm open to the rows that the model would offer it to.

    A row that had no chance of an arm is stored as unsupported, with an effect of exactly 0. If
    its features were the cause, the model rules out users like it too. If the arm was only not
    on trial that week, it does not. Made-up users show which of the two it was.
    """
    held = HeldOut.from_bytes(bundle.read(HELD_OUT))
    supported = held.scores.supported
    no_chance = ~supported & (held.effects == 0)
    if not no_chance.any():
        return held.scores
    served = Scorer(bundle)(_made_up_users(bundle.manifest)).supported.mean(0)
    open_now = served > supported.mean(0) + no_chance.mean(0) / 2
    return replace(held.scores, supported=supported | (no_chance & open_now))


def _made_up_users(manifest: Manifest) -> Matrix:
    """Each feature is drawn by itself from the bins that it filled in training."""
    rng = np.random.default_rng(0)
    channels = {channel.name: channel for channel in manifest.drift if channel.kind == "feature"}
    columns = []
    for feature in manifest.features:
        channel = channels[feature.name]
        edges = np.array(channel.edges or [0.0])
        counts = np.array(channel.counts)
        middles = [edges[0] - 0.5, *(edges[1:] + edges[:-1]) / 2, edges[-1] + 0.5]
        values = [*middles[: len(counts) - 1], np.nan]
        columns.append(rng.choice(values, MADE_UP_USERS, p=counts / counts.sum()))
    return np.column_stack(columns).astype(np.float32)
