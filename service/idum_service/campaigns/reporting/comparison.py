"""The readout's estimator: everyone under the policy, against the hold-out."""

import math
from typing import Literal

import numpy as np
from typing_extensions import TypedDict

from idum.arrays import Flags, Floats
from idum.metrics.doubly_robust import DoublyRobustScores
from idum.metrics.intervals import Interval

FEWEST_BUYERS = 10
FEWEST_BUYERS_OF_AMOUNTS = 25
"""In the hold-out. With fewer, an interval misleads."""
MISMATCH_Z_SCORE = 3.9
"""A fair hold-out is this far from its planned share once in 10,000 campaigns."""


class Group(TypedDict):
    """Some users, how many had an outcome, and their mean outcome."""

    users: int
    buyers: int
    mean: float | None


class Groups(TypedDict):
    policy: Group
    holdout: Group


class SampleRatio(TypedDict):
    """The hold-out's share of the users, and whether it is as near the plan as chance allows."""

    expected: float
    observed: float
    ok: bool


class Comparison(TypedDict):
    groups: Groups
    sample_ratio: SampleRatio
    refusal: Literal["no_holdout", "sample_ratio", "too_few_buyers"] | None
    incremental: Interval | None
    """With `too_few_buyers`, only its estimate may be shown."""


def compare(held: Flags, outcomes: Floats, holdout: float) -> Comparison:
    """Estimate the extra outcomes among those who are not held out.

    That is their number, times the difference between their mean outcome and the hold-out's.
    `held` and `outcomes` are [users], and `holdout` is the planned share.
    """
    groups = Groups(policy=_group(outcomes[~held]), holdout=_group(outcomes[held]))
    ratio = _sample_ratio(held, holdout)
    result = Comparison(groups=groups, sample_ratio=ratio, refusal=None, incremental=None)
    if held.all() or not held.any():
        result["refusal"] = "no_holdout"
    elif not ratio["ok"]:
        result["refusal"] = "sample_ratio"
    else:
        result["incremental"] = _total_effect(held, outcomes)
        yes_or_no = np.isin(outcomes, (0, 1)).all()
        if groups["holdout"]["buyers"] < (FEWEST_BUYERS if yes_or_no else FEWEST_BUYERS_OF_AMOUNTS):
            result["refusal"] = "too_few_buyers"
    return result


def _group(outcomes: Floats) -> Group:
    return Group(
        users=len(outcomes),
        buyers=int(np.count_nonzero(outcomes)),
        mean=float(outcomes.mean()) if len(outcomes) else None,
    )


def _sample_ratio(held: Flags, holdout: float) -> SampleRatio:
    users = len(held)
    z_score = (held.sum() - holdout * users) / math.sqrt(users * holdout * (1 - holdout) or 1)
    return SampleRatio(
        expected=holdout,
        observed=float(held.sum() / max(users, 1)),
        ok=bool(abs(z_score) < MISMATCH_Z_SCORE),
    )


def _total_effect(held: Flags, outcomes: Floats) -> Interval:
    propensity = np.where(held, held.mean(), 1 - held.mean())
    group_means = np.tile([outcomes[held].mean(), outcomes[~held].mean()], (len(held), 1))
    scores = DoublyRobustScores((~held).astype(np.int64), outcomes, propensity, group_means, True)
    each = scores.average_effect(0).interval()
    assert each is not None  # Both groups have users.
    users = int((~held).sum())
    return Interval(
        estimate=users * each["estimate"], low=users * each["low"], high=users * each["high"]
    )
