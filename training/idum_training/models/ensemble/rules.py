"""Find the rules, such as "recency above 30 and the app", at which a response jumps."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import lightgbm
import numpy as np
from torch import Tensor

from idum.arrays import Flags, Floats, Matrix
from idum_training.nuisance.trees import lightgbm_parameters

DEPTH = 3
ENOUGH_EVENTS = 30
ROBUST_CHI_SQUARED = 20
"""A rule whose users are expected to hold fewer events must reach this in a robust score test."""


class Condition(NamedTuple):
    column: int
    threshold: float
    above: bool


Rule = tuple[Condition, ...]


def meeting(rule: Rule, by_column: Matrix) -> Flags:
    """[rows]: who meets every condition. `by_column` is [columns, rows]."""
    return np.logical_and.reduce([(by_column[j] > cut) == above for j, cut, above in rule])


def find_rules(columns: Tensor, score: Tensor, information: Tensor, trees: int) -> list[Rule]:
    """The nodes of a few boosted trees (as in RuleFit: Friedman and Popescu, 2008).

    The trees are fitted to `score / information` [rows], with `information` as the weight.
    """
    if not trees:
        return []
    weight = information.clamp(min=1e-9 * float(information.mean()))
    parameters = lightgbm_parameters(len(weight)) | {
        "learning_rate": 0.6,
        "num_leaves": 6,
        "max_depth": DEPTH,
        "feature_fraction": 1.0,
        "max_bin": 255,
        "bin_construct_sample_cnt": 5_000,
    }
    data = lightgbm.Dataset(
        columns.numpy(),
        (score / weight).numpy(),
        weight=(weight / weight.mean()).numpy(),
        params=parameters,
    )
    grown = lightgbm.train(parameters, data, trees).dump_model()["tree_info"]
    found = dict.fromkeys(rule for tree in grown for rule in _nodes(tree["tree_structure"]))
    return _beyond_luck(found, columns.numpy(), score.double().numpy(), weight.double().numpy())


def _beyond_luck(
    rules: Iterable[Rule], columns: Matrix, score: Floats, weight: Floats
) -> list[Rule]:
    """Without the rules that rest on a handful of lucky buyers.

    The regression takes errors to be normal. With a rare outcome, ten buyers where two were
    expected would then pass for a large effect. The log's events are counted as Kish's effective
    sample size of the squared scores.
    """
    squares = score**2
    expected_events = weight / weight.sum() * squares.sum() ** 2 / (squares @ squares + 1e-300)
    kept = []
    for rule in rules:
        met = meeting(rule, columns.T)
        few = min(met, ~met, key=lambda side: expected_events @ side)
        plain = (score @ few) ** 2 > ROBUST_CHI_SQUARED * (squares @ few)
        if plain or expected_events @ few >= ENOUGH_EVENTS:
            kept.append(rule)
    return kept


def _nodes(node: dict[str, Any], path: Rule = ()) -> Iterator[Rule]:
    if "threshold" not in node:
        return
    for child, above in ((node["left_child"], False), (node["right_child"], True)):
        rule = (*path, Condition(node["split_feature"], node["threshold"], above))
        if path or above:  # The root's two sides say the same.
            yield tuple(sorted(rule))
        yield from _nodes(child, rule)
