"""Find the rules, such as "recency above 30 and the app", at which a response jumps."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import lightgbm
from torch import Tensor

from idum_training.nuisance.trees import least_leaf_weight, lightgbm_parameters

DEPTH = 3


class Condition(NamedTuple):
    column: int
    threshold: float
    above: bool


Rule = tuple[Condition, ...]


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
        "min_sum_hessian_in_leaf": least_leaf_weight(score.numpy()),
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
    return list(dict.fromkeys(rule for tree in grown for rule in _nodes(tree["tree_structure"])))


def _nodes(node: dict[str, Any], path: Rule = ()) -> Iterator[Rule]:
    if "threshold" not in node:
        return
    for child, above in ((node["left_child"], False), (node["right_child"], True)):
        rule = (*path, Condition(node["split_feature"], node["threshold"], above))
        if path or above:  # The root's two sides say the same.
            yield tuple(sorted(rule))
        yield from _nodes(child, rule)
