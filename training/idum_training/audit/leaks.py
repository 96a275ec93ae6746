"""Features that were recorded after the treatment or the outcome, and so give it away."""

import shlex

import numpy as np
from numpy.typing import NDArray

from idum.arrays import Flags, Floats
from idum.errors import IdumError, quoted
from idum_training.audit.rules import marks_exactly, records_the_offer, rule_error
from idum_training.data.log import Log

SAMPLE_ROWS = 200_000
EXPECTED_EXCEPTIONS = 15
"""With this many exceptions expected, the probability of seeing none is about exp(-15)."""
STRAY_SHARE = 0.02
"""Real logs have a few stray rows: this share of the expected exceptions is let pass."""
FUNNEL_SHARE = 0.3
"""A step on the way to buying, such as a visit, rules out at least this share of the non-buyers.
A smaller group that hardly buys is an ordinary feature: closed accounts, say."""
NEARLY_PERFECT = 0.98
BINS = 64


def refuse_leaks(log: Log) -> None:
    """Raise if any feature looks recorded after the offer. The error names them all."""
    if log.joined:
        return
    rows = np.random.default_rng(0).permutation(len(log.y))[:SAMPLE_ROWS]
    treated = log.arm[rows] > 0
    y = log.y[rows]
    y_rank = _ranks(y)
    leaks = {}
    for column in log.columns:
        if column.name in log.roles.keep or column.name == log.roles.environment:
            continue
        rank = _ranks(np.nan_to_num(column.cells[rows], nan=-np.inf))
        if why := _constant_only_in(rank, ~treated, "users with no offer"):
            if marks_exactly(column, log.arm > 0) and not records_the_offer(column, log):
                raise rule_error([column.name])
        else:
            why = _gives_away_outcome(rank, y != 0, y_rank, quoted(log.roles.outcome))
        if why:
            leaks[column.name] = why
    if leaks:
        named = " ".join(
            f"Column {quoted(name)} looks like a leak: {why}." for name, why in leaks.items()
        )
        names = shlex.quote(",".join(leaks))
        raise IdumError(
            f"{named} What is recorded after the offer cannot be known when choosing whom to "
            f"give it. If it is recorded afterwards, use --ignore {names}; if it is known "
            f"beforehand, --keep {names}."
        )


def _gives_away_outcome(rank: Floats, happened: Flags, y_rank: Floats, outcome: str) -> str | None:
    """Why a feature with these ranks [rows] looks like a record of the outcome, or None."""
    if why := _constant_only_in(rank, ~happened, f"rows where {outcome} is 0") or _constant_only_in(
        rank, happened, f"rows where {outcome} is not 0", FUNNEL_SHARE
    ):
        return why
    copies = np.ptp(rank) and abs(np.corrcoef(rank, y_rank)[0, 1]) > 0.995
    return f"it tells {outcome} almost exactly" if copies or _separates(rank, happened) else None


def _ranks(column: NDArray[np.floating]) -> Floats:
    """From 0 to 1, and equal for equal values."""
    _, code, counts = np.unique(column, return_inverse=True, return_counts=True)
    return _midranks(counts)[code]


def _midranks(counts: NDArray[np.intp]) -> Floats:
    return (counts.cumsum() - counts / 2) / counts.sum()


def _constant_only_in(
    rank: Floats, group: Flags, words: str, least_share: float = 0.0
) -> str | None:
    """A reason, if the feature has one value throughout `group` and often another outside it.

    `words` name the group in that reason. At least `least_share` of the other rows must differ.
    """
    if group.all() or not group.any():
        return None
    other = rank != np.median(rank[group])
    inside = other[group].sum()
    outside = other[~group].sum()
    share = outside / (~group).sum()
    expected = share * group.sum()
    if min(expected, outside) < EXPECTED_EXCEPTIONS or share < least_share:
        return None
    if inside > min(STRAY_SHARE * expected, 0.002 * group.sum()):
        return None
    strays = f" but {inside:,}" if inside else ""
    return (
        f"it has one value in all{strays} {'of the ' * bool(inside)}{words}, and varies elsewhere"
    )


def _separates(rank: Floats, group: Flags) -> bool:
    """Whether the feature alone tells who is in `group`, by its AUC on half of the rows.

    The predictor is the group's share in each bin of the feature, learnt on the other half.
    """
    bins = (rank * BINS).astype(np.int64)
    sizes = np.bincount(bins[::2], minlength=BINS)
    shares = (np.bincount(bins[::2], group[::2], BINS) + group.mean()) / (sizes + 1)
    level = np.unique(shares, return_inverse=True)[1][bins[1::2]]
    order = _midranks(np.bincount(level))[level]
    judged = group[1::2]
    if min(judged.sum(), (~judged).sum()) < EXPECTED_EXCEPTIONS:
        return False
    return bool(0.5 + order[judged].mean() - order[~judged].mean() > NEARLY_PERFECT)
