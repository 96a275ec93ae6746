"""How the offers were given out: arm sizes, randomised or targeted, overlap, repeated users."""

from collections.abc import Iterator

import numpy as np

from idum.errors import IdumError, quoted
from idum_training.audit.finding import Finding
from idum_training.log import Log
from idum_training.nuisance import Nuisance

SMALL_ARM = 1_000
FEW_OUTCOMES = 50
LEAST_OVERLAP = 0.02


def design_findings(log: Log, nuisance: Nuisance) -> Iterator[Finding]:
    labels, sizes = (log.arms.control, *log.arms.names), log.arms.sizes
    counts = ", ".join(
        f"{quoted(label)} {size:,}" for label, size in zip(labels, sizes, strict=True)
    )
    yield Finding("arm_sizes", f"Rows in each arm, control first: {counts}.")
    for label, size, outcomes in zip(labels, sizes, np.bincount(log.arm, log.y != 0), strict=True):
        if size < SMALL_ARM or outcomes < FEW_OUTCOMES:
            yield Finding(
                "small_arm",
                f"{quoted(label)} has {size:,} rows, and an outcome in {outcomes:,.0f} of them: "
                "only large differences between users can show.",
            )
    if nuisance.randomised:
        yield Finding("randomised", "The log looks randomised: nothing predicts who got an offer.")
    else:
        known = (
            ""
            if log.logged_chance is not None
            else " This is right only if the log has every feature that the targeting used."
        )
        yield Finding(
            "targeted",
            f"The log looks targeted, so every effect is adjusted for who was chosen.{known}",
        )
    for arm, label in enumerate(log.arms.names, 1):
        thin = float(nuisance.rare[:, [0, arm]].any(1).mean())
        if thin > 1 - LEAST_OVERLAP:
            raise IdumError(
                f"The users who got {quoted(label)} are unlike those in control, so its effect "
                "cannot be told from their differences. Use a log in which some of the same kind "
                "of users got no offer, or --ignore a column that was recorded after the offer."
            )
        if thin > 0.01:
            yield Finding(
                "overlap",
                f"{thin:.0%} of users are of a kind that almost never got {quoted(label)}, or "
                "almost always got an offer. The log says little about its effect on them.",
            )
    if log.user is not None:
        yield Finding(
            "repeated_ids",
            f"The {len(log.y):,} rows are of {log.user.max() + 1:,} users. Each user's rows stay "
            "together in validation, and count as one in intervals.",
            log.roles.id,
        )
