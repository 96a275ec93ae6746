"""From counts to a status. A channel has drifted if its shift is both certain and large.

Certain is a G-test of window against reference, which allows for both their sizes, at a level
shared out over all channels. Large is a population stability index (PSI) beyond what chance adds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal, NotRequired, TypedDict

import numpy as np

from idum.arrays import Floats
from idum.bundle.drift_reference import DEPENDS, MOVES, Channel
from idum.drift.binning import Counts

Status = Literal["insufficient_data", "stable", "benign", "drifted"]
FEWEST_ROWS = 100
FALSE_ALARMS = 0.002
"""For one window, over all its channels."""
LARGE_PSI = 0.04
"""That of a shift of 0.2 standard deviations."""
SMOOTHING_ROWS = 2


class ChannelDrift(TypedDict):
    """How far one feature or prediction has moved, in the short window and in the long one."""

    psi: float
    long_psi: float
    drifted: bool
    matters: NotRequired[bool]
    """For a feature: the model depends on it."""


class RepresentationDrift(TypedDict):
    """Of the axis of IDUM's inner representation that moved most."""

    psi: float
    drifted: bool


class Drift(TypedDict):
    """Whether users are like those in training. docs/monitoring.md explains each field."""

    status: Status
    rows: int
    recent_rows: int
    ood_share: float
    features: dict[str, ChannelDrift]
    scores: dict[str, ChannelDrift]
    representation: RepresentationDrift


class DriftReport(Drift):
    """With the version of the model whose training users are the reference."""

    model: str


@dataclass(frozen=True)
class _Shift:
    psi: float
    drifted: bool


def judge(channels: Sequence[Channel], recent: Counts, whole: Counts | None = None) -> Drift:
    """`whole` is a longer window that includes `recent`.

    It shows smaller shifts, while they last.
    """
    cuts = np.cumsum([channel.bins for channel in channels])[:-1]
    score = NormalDist().inv_cdf(1 - FALSE_ALARMS / len(channels))
    windows = np.split(recent, cuts), np.split(recent if whole is None else whole, cuts)
    found: dict[str, dict[str, ChannelDrift]] = {
        "feature": {},
        "uplift": {},
        "representation": {},
        "ood": {},
    }
    for channel, short, long in zip(channels, *windows, strict=True):
        reference = np.array(channel.counts, np.float64)
        now, ever = (_shift(reference, window, score) for window in (short, long))
        lasting = ever.drifted and _still(reference, (long - short).clip(0), short)
        figures: ChannelDrift = {
            "psi": now.psi,
            "long_psi": ever.psi,
            "drifted": now.drifted or lasting,
        }
        if channel.kind == "feature":
            # The PSI of values that training never saw has no bound, but their effect has.
            # No category moves a prediction further than shuffling does: none is out of range.
            moves = channel.dependence * math.sqrt(min(now.psi, 1)) * channel.ordered
            figures["matters"] = channel.dependence >= DEPENDS or moves >= MOVES
        found[channel.kind][channel.name] = figures

    rows = int(windows[0][0].sum())
    ood = windows[0][-1]
    return {
        "status": _status(found) if rows >= FEWEST_ROWS else "insufficient_data",
        "rows": int(windows[1][0].sum()),
        "recent_rows": rows,
        "ood_share": float(ood[1] / max(ood.sum(), 1)),
        "features": dict(sorted(found["feature"].items(), key=lambda item: -item[1]["psi"])),
        "scores": found["uplift"],
        "representation": {
            "psi": max(axis["psi"] for axis in found["representation"].values()),
            "drifted": any(axis["drifted"] for axis in found["representation"].values()),
        },
    }


def _status(found: dict[str, dict[str, ChannelDrift]]) -> Status:
    moved = {
        kind: [figures for figures in channels.values() if figures["drifted"]]
        for kind, channels in found.items()
    }
    if moved["uplift"] or any(feature["matters"] for feature in moved["feature"]):
        return "drifted"
    if moved["feature"]:
        return "benign"
    # No feature has moved by itself, so what has changed is how they go together.
    return "drifted" if moved["representation"] or moved["ood"] else "stable"


def _shares(first: Floats | Counts, second: Floats | Counts) -> tuple[Floats, Floats]:
    """Each drawn a little towards both together, so that an empty bin gives a finite figure."""
    pooled = (first + second) / (first + second).sum()
    return (
        (first + SMOOTHING_ROWS * pooled) / (first.sum() + SMOOTHING_ROWS),
        (second + SMOOTHING_ROWS * pooled) / (second.sum() + SMOOTHING_ROWS),
    )


def _shift(reference: Floats, window: Counts, score: float) -> _Shift:
    filled = reference + window > 0
    table = np.array([reference[filled], window[filled]])
    freedom = int(filled.sum()) - 1
    if not (window.any() and freedom):
        return _Shift(0.0, False)
    then, now = _shares(table[0], table[1])
    psi = float((now - then) @ np.log(now / then))
    expected = table.sum(1, keepdims=True) * table.sum(0) / table.sum()
    g = 2 * (table * np.log(table.clip(1e-300) / expected)).sum()
    # Wilson and Hilferty's quantile of chi-squared.
    critical = freedom * (1 - 2 / (9 * freedom) + score * math.sqrt(2 / (9 * freedom))) ** 3
    by_chance = freedom * (1 / table.sum(1)).sum()
    return _Shift(
        psi, bool(window.sum() >= FEWEST_ROWS and g > critical and psi - by_chance > LARGE_PSI)
    )


def _still(reference: Floats, earlier: Counts, recent: Counts) -> bool:
    """The latest users look more like the earlier, drifted ones than like the reference."""
    filled = reference + earlier > 0
    then, since = _shares(reference[filled], earlier[filled])
    return bool(earlier.any() and recent[filled] @ np.log(since / then) > 0)
