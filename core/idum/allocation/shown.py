"""Which of a model's arms have shown an effect on its held-out rows."""

import math
from collections.abc import Mapping
from statistics import NormalDist

import numpy as np

from idum.allocation.groups import average_of, standard_error
from idum.metrics.assessment import CROSS_FITTED_WIDENING
from idum.metrics.intervals import NORMAL_95, Interval
from idum.metrics.results import ArmFigures, Summary

SIZE_ODDS = 5.0
"""The prior odds that a size works as its neighbours suggest, and does not do nothing."""


def shown_arms(summary: Summary, amounts: Mapping[str, float] | None) -> set[str]:
    """Those that help, on average or the users ranked first. `amounts` are given for sizes."""
    if summary["verdict"] == "no_effect":
        return set()
    arms = summary["arms"]
    shown: set[str] = set()
    # Holm's steps: the arms that are left share one chance of a false finding.
    while left := [name for name in arms if name not in shown]:
        bar = NormalDist().inv_cdf(1 - 0.025 / len(left)) / NORMAL_95
        strength = {name: _strength(arms[name], bar) for name in left}
        surest = max(left, key=strength.__getitem__)
        # If the arms showed a gain only together, the surest stands for them.
        if strength[surest] <= 1 and shown:
            break
        shown.add(surest)
    return shown if amounts is None else shown | _borne_out(arms, shown, amounts)


def _strength(figures: ArmFigures, bar: float) -> float:
    """Above 1 where an arm's effect is shown. The best of ten depths has a higher bar to clear."""

    def over_reach(interval: Interval | None) -> float:
        if interval is None or interval["estimate"] <= 0:
            return 0.0
        return interval["estimate"] / max(interval["estimate"] - interval["low"], 1e-300)

    best_depth = max(map(over_reach, figures["curve"])) / CROSS_FITTED_WIDENING
    return max(over_reach(average_of(figures)[1]) / bar, best_depth)


def _borne_out(
    arms: Mapping[str, ArmFigures], shown: set[str], amounts: Mapping[str, float]
) -> set[str]:
    """The sizes whose own rows do not speak against the effect of the shown sizes around them."""
    averages = {name: each for name in arms if (each := average_of(arms[name])[1])}
    known = sorted((amounts[name], averages[name]["estimate"]) for name in shown & averages.keys())
    knots, effects = zip((0.0, 0.0), *known, strict=True)
    borne_out = set()
    for name, average in averages.items():
        suggested = float(np.interp(amounts[name], knots, effects))
        # The log likelihood ratio of no effect to that one, times the variance.
        against = suggested * (suggested / 2 - average["estimate"])
        if average["high"] > 0 and against < math.log(SIZE_ODDS) * standard_error(average) ** 2:
            borne_out.add(name)
    return borne_out
