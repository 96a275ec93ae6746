"""AUUC and Qini as causalml and scikit-uplift each scale them, and the IDUM paper's KENDALL.

Each is a function of four running totals down the ranking: treated users, control users, and the
outcomes of each. On a targeted log the totals are of doubly robust scores, in which every user
counts a little in both groups.
"""

import math

import numpy as np

from idum.arrays import Floats
from idum.metrics.doubly_robust import DoublyRobustScores
from idum.metrics.intervals import JACKKNIFE_GROUPS, Jackknifed

KENDALL_BINS = 20


def library_metrics(evidence: DoublyRobustScores, arm: int, score: Floats) -> dict[str, Jackknifed]:
    """For one arm (1 is the first) against control."""
    treated = evidence.arm == arm
    control = evidence.arm == 0
    if evidence.randomised:
        masses = np.array([treated, control, treated * evidence.y, control * evidence.y], float)
    else:
        share = np.full(len(score), treated.sum() / (treated | control).sum())
        outcomes = evidence.outcomes
        masses = np.array(
            [share, 1 - share, share * outcomes[:, arm], (1 - share) * outcomes[:, 0]]
        )
    rows = np.flatnonzero((masses[0] + masses[1]) * evidence.possible[:, arm - 1])
    rows = rows[np.argsort(-score[rows], kind="stable")]
    user = np.arange(len(score)) if evidence.unit is None else evidence.unit
    group = (np.random.default_rng(0).permutation(user.max() + 1) % JACKKNIFE_GROUPS)[user[rows]]
    masses = masses[:, rows]
    score = score[rows]
    binary = bool(np.isin(evidence.y, (0, 1)).all())
    replicates = [
        _figures(masses.compress(kept, 1), score[kept], binary)
        for kept in (group != left_out for left_out in range(-1, JACKKNIFE_GROUPS))
    ]
    figures = {name: Jackknifed(np.array([r[name] for r in replicates])) for name in replicates[0]}

    # causalml divides by the overall effect. Where that may be zero, the ratio has no bounds.
    overall = figures.pop("overall").interval()
    if overall is None or overall["low"] <= 0 <= overall["high"]:
        nothing = Jackknifed(np.full(1 + JACKKNIFE_GROUPS, math.nan))
        figures |= {"causalml_auuc": nothing, "causalml_qini": nothing}
    return figures


def _figures(masses: Floats, score: Floats, binary: bool) -> dict[str, float]:
    """`masses` is [4, rows], best score first."""
    ends = np.flatnonzero(np.diff(score, append=-math.inf))
    totals = np.pad(masses.cumsum(1)[:, ends], ((0, 0), (1, 0)))
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "overall": _lift(totals[:, -1:])[0],
            **_causalml(totals, np.append(0, ends + 1)),
            **(_scikit_uplift(totals) if binary else {}),
            "kendall": _kendall(masses, score),
        }


def _lift(totals: Floats) -> Floats:
    return totals[2] / totals[0] - totals[3] / totals[1]


def _causalml(totals: Floats, users: Floats) -> dict[str, float]:
    """Divided by the overall effect: a random ranking has an AUUC of 0.5 and a Qini of 0."""
    lift = np.append(0, _lift(totals[:, 1:]))
    points = users[-1] + 1
    known = np.isfinite(lift)
    gain = np.interp(users, users[known], lift[known]) * users
    qini = np.append(0, totals[2, 1:] - totals[3, 1:] * totals[0, 1:] / totals[1, 1:])
    qini = np.interp(users, users[np.isfinite(qini)], qini[np.isfinite(qini)])
    return {
        "causalml_auuc": (np.trapezoid(gain, users) + gain[-1] / 2) / abs(gain[-1]) / points,
        "causalml_qini": _above_random(users, qini) / abs(qini[-1]) / points,
    }


def _scikit_uplift(totals: Floats) -> dict[str, float]:
    """Scaled so that a random ranking has 0, and one that knows each outcome and arm has 1."""
    treated, control, treated_yes, control_yes = totals[:, -1]
    won = [treated_yes, 0, treated_yes, 0]
    missed = [treated - treated_yes, 0, 0, 0]
    sure = [0, control_yes, 0, control_yes]
    lost = [0, control - control_yes, 0, 0]
    tail = [sure, missed] if control_yes > treated - treated_yes else [missed, sure]
    best_auuc = np.cumsum([[0] * 4, won, lost, *tail], 0).T
    best_qini = np.cumsum([[0] * 4, won, np.add(lost, missed).tolist(), sure], 0).T

    def area(totals: Floats, qini: bool) -> float:
        rates = np.nan_to_num(totals[2:] / totals[:2])
        users = totals[0] + totals[1]
        return _above_random(users, (rates[0] - rates[1]) * (totals[0] if qini else users))

    return {
        "sklift_auuc": area(totals, False) / area(best_auuc, False),
        "sklift_qini": area(totals, True) / area(best_qini, True),
    }


def _above_random(users: Floats, curve: Floats) -> float:
    return np.trapezoid(curve, users) - curve[-1] * users[-1] / 2


def _kendall(masses: Floats, score: Floats) -> float:
    """Rank correlation of predicted and observed uplift, over the bins that hold both groups."""
    edges = np.unique(
        (-score).searchsorted(-score[np.arange(KENDALL_BINS) * len(score) // KENDALL_BINS])
    )
    observed = _lift(np.add.reduceat(masses, edges, 1))
    observed = observed[np.isfinite(observed)]
    above = np.sign(observed[:, None] - observed)[np.triu_indices(len(observed), 1)]
    return above.sum() / np.sqrt(len(above) * np.count_nonzero(above))
