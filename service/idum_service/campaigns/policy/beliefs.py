"""What is believed of each offer's uplift: a mean and a standard deviation for each user.

- An offer that has shown its effect has the model's uplift, shrunk by held-out rows as far as
  they are sure. Its doubt is the model's own, or that of the line by which they shrank it,
  whichever is more.
- A prediction that held-out rows have not borne out is either right or worth nothing, and is
  believed as far as it is likely to be right.
- An offer that the model has never seen borrows from those that it knows, by its cost.
"""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from idum.allocation.calibration import ArmCalibration
from idum.arrays import Flags, Floats
from idum.scoring.scorer import Scores

SURE_SLOPE_ERROR = 0.2
"""At this error in its slope, half of a line's shrinking is undone."""
SIBLING_ODDS = 3.0
"""The prior odds that an offer works as predicted, where another has shown its effect."""
UNSUPPORTED_CREDIT = 0.5
"""The chance that a prediction holds for users of a kind that never got the offer."""
BORROWED_CREDIT = 0.8
BORROWED_DOUBT = 0.5
"""A new offer's mean and standard deviation, as shares of what it borrows."""


class Uplifts(NamedTuple):
    """Each is [users, offers]."""

    mean: Floats
    doubt: Floats


def known_uplifts(
    arms: Sequence[ArmCalibration], scores: Scores, shrunk: Floats, least_slope: float = 0.0
) -> Uplifts:
    """For the offers that the model knows, with their `scores` and their `shrunk` uplift.

    If none has shown an effect, this is the belief given that they have one after all.
    """
    slopes = [max(hopeful_slope(arm), least_slope) for arm in arms if arm.shown]
    credit = np.where(scores.supported, 1.0, UNSUPPORTED_CREDIT)
    if_right = shrunk.copy()
    doubt = np.empty_like(shrunk)
    for index, arm in enumerate(arms):
        centred = scores.uplift[:, index] - arm.centre
        doubt[:, index] = np.hypot(arm.level_error, arm.slope_error * centred)
        if arm.shown:
            if_right[:, index] += (max(hopeful_slope(arm), least_slope) - arm.slope) * centred
        elif not arm.harms_on_average:
            if_right[:, index] = arm.centre + fmean(slopes or [1.0]) * centred
            credit[:, index] *= chance_of_working(arm) if slopes else 1.0
    if scores.uncertainty is not None:
        doubt = np.maximum(doubt, scores.uncertainty)
    return Uplifts(credit * if_right, np.sqrt(doubt**2 + credit * (1 - credit) * if_right**2))


def hopeful_slope(arm: ArmCalibration) -> float:
    """Its calibration's slope, drawn back towards 1 where held-out rows say little of it.

    A single assignment must not count on a ranking that is unproven. A campaign should follow it:
    among users who are in fact alike that costs little, and it is how the ranking gets proven.
    """
    unsure = arm.slope_error**2 / (arm.slope_error**2 + SURE_SLOPE_ERROR**2)
    return arm.slope + unsure * (1 - arm.slope)


def chance_of_working(arm: ArmCalibration) -> float:
    """The posterior probability that its average effect is as predicted, and not 0."""
    groups = arm.groups
    predicted = float(groups.weight @ groups.predicted)
    observed = float(groups.weight @ groups.observed)
    evidence = predicted * (observed - predicted / 2) / (arm.level_error**2 or math.inf)
    return (1 + math.tanh((evidence + math.log(SIBLING_ODDS)) / 2)) / 2


def with_new_offers(known: Uplifts, is_known: Flags, costs: Floats, typical: Floats) -> Uplifts:
    """For all the offers, cheapest first. `typical` is the size of each known one's uplift.

    A new offer lies on the line between the known offers that cost less and more, control being
    the cheapest. Beyond the dearest, uplift grows as the square root of the cost. But it may
    well do as much for its cost as the user's best known offer, and its doubt allows for that.
    """
    knots = np.maximum(costs[is_known], 1)
    wanted = np.maximum(costs, 1)
    between = [np.interp(wanted, [0, *knots], row) for row in np.eye(1 + len(knots))[1:]]
    weights = np.array(between) * np.sqrt(np.maximum(wanted / knots[-1], 1))
    weights[:, is_known] = np.eye(len(knots))
    mean = known.mean @ weights
    paid = costs[is_known] > 0
    rates = (np.hypot(known.mean, typical) / knots)[:, paid].max(1, keepdims=True, initial=0)
    own = BORROWED_DOUBT * np.maximum(rates * wanted, np.hypot(known.mean, typical) @ weights)
    doubt = np.hypot(known.doubt @ weights, own * ~is_known)
    return Uplifts(mean * np.where(is_known, 1.0, BORROWED_CREDIT), doubt)


def typical_uplift(arm: ArmCalibration) -> float:
    """The root mean square of its predictions."""
    return math.sqrt(arm.groups.weight @ arm.groups.predicted**2)
