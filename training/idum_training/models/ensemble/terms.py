"""The terms of a regression: columns, curves, products of two columns, and rules.

They are chosen by score tests on the rows that the regression learns from, and on no others.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import combinations
from typing import Self

import numpy as np
import torch
from torch import Tensor

from idum_training.models.ensemble.rules import DEPTH, Rule, find_rules, meeting
from idum_training.models.inputs import Inputs

MOST_COLUMNS = 250
CURVED, LEADING, SCANNED_PAIRS, RULE_TREES = 20, 10, 16, 6
"""How many columns get a curve; how many are all multiplied in pairs; how many other products are
taken from a scan of every pair; and how many trees propose rules."""
WAVES = torch.arange(1.0, 6.0)
"""A curve is a sum of cosines of a column's rank, and the faster ones are expected to be less."""
MANY_LEVELS = 5
"""A category with so many levels is one group, as a random effect is."""
KNOWN_IMPORTANCE = 0.02
RULES_SEARCHED = (200, 2_000, 6_000)
"""For each column, how many rules of one, two and three conditions a found rule is the best of."""


class Family(IntEnum):
    """Kinds of term that share a prior. A rule's family is `RULE` plus its conditions, less one."""

    FREE = 0
    """The constant, which is not shrunk."""
    LEVEL = 1
    """A constant that is."""
    COLUMN = 2
    KNOWN_COLUMN = 3
    CATEGORY = 4
    CURVE = 5
    PRODUCT = 6
    SCANNED_PRODUCT = 7
    BASELINE = 8
    RULE = 9


FAMILIES = Family.RULE + DEPTH
Group = tuple[int, int]
"""A number of terms, and their family."""


@dataclass(frozen=True)
class Layout:
    """What each input column is. Each tensor is [columns]."""

    owner: Tensor
    """The feature that it belongs to."""
    continuous: Tensor
    importance: Tensor
    """From 0 to 1: how much it is known to matter to the outcome."""
    baseline: int | None = None
    """The column, if any, that holds the predicted outcome."""

    @classmethod
    def of(cls, inputs: Inputs, columns: Tensor) -> Self:
        values = torch.tensor([len(column.unique()) for column in columns[:2_000].T])
        continuous = (values > 2) & (torch.arange(len(values)) < inputs.numbers)
        return cls(inputs.owner, continuous, torch.zeros(len(values)))

    def with_baseline(self, importance: Tensor) -> Layout:
        """With one more column, the predicted outcome, to which the others matter so much."""
        return Layout(
            torch.cat([self.owner, 1 + self.owner.max()[None]]),
            torch.cat([self.continuous, torch.tensor([True])]),
            torch.cat([importance, torch.ones(1)]),
            len(self.owner),
        )


@dataclass(frozen=True)
class Terms:
    """Call it with input columns [rows, columns] to get the terms [terms, rows].

    They are a constant, then the `plain` columns, the curves, the products and the rules.
    """

    plain: Tensor
    curved: Tensor
    pairs: Tensor
    """[2, products]"""
    centre: Tensor
    rules: Sequence[Rule]
    groups: Sequence[Group]
    passed_over: Tensor
    """[FAMILIES]"""

    def __call__(self, columns: Tensor) -> Tensor:
        by_column = columns.T.contiguous()
        sizes = (1, len(self.plain), len(WAVES) * len(self.curved), self.pairs.shape[1])
        terms = by_column.new_ones(sum(sizes) + len(self.rules), len(columns))
        _, plain, curves, products, rules = terms.split([*sizes, len(self.rules)])
        torch.index_select(by_column, 0, self.plain, out=plain)
        angles = math.pi * torch.special.ndtr(by_column[self.curved])
        curves = curves.view(len(angles), len(WAVES), len(columns))
        torch.mul(angles[:, None], WAVES[:, None], out=curves).cos_().mul_(1.17 / WAVES[:, None])
        multiplied, sides = self.pairs.unique(return_inverse=True)
        factors = _squashed(by_column[multiplied]) - self.centre[multiplied, None]
        torch.mul(factors[sides[0]], factors[sides[1]], out=products)
        for row, rule in zip(rules.numpy(), self.rules, strict=True):
            row[:] = meeting(rule, by_column.numpy())
        rules *= 2
        return terms

    def by_column(self, sizes: Tensor, columns: int) -> Tensor:
        """[columns]: the sum of `sizes` [terms] over the terms that read each column."""
        read = [
            [],
            *([j] for j in self.plain.tolist()),
            *([j] for j in self.curved.repeat_interleave(len(WAVES)).tolist()),
            *self.pairs.T.tolist(),
            *([condition.column for condition in rule] for rule in self.rules),
        ]
        total = np.zeros(columns)
        for size, each in zip(sizes.tolist(), read, strict=True):
            total[each] += size
        return torch.tensor(total).float()


def choose_terms(
    columns: Tensor,
    score: Tensor,
    information: Tensor,
    layout: Layout,
    size: float = 1.0,
) -> Terms:
    """The terms most likely to explain `score` [rows], whose variance is `information` [rows].

    `size` scales how many are taken.
    """

    def most(count: int) -> int:
        return math.ceil(count * size)

    share = information / information.sum()
    score = score - share * score.sum()
    strength = _chi_squared(columns, score, share)
    strength += _chi_squared(columns.abs(), score, share) * layout.continuous
    strength += 6 * layout.importance**0.25
    if layout.baseline is not None:
        strength[layout.baseline] = math.inf
    order = strength.argsort(descending=True, stable=True)

    plain = order[: math.ceil(MOST_COLUMNS * size**2) + LEADING].sort().values
    curved = order[layout.continuous[order]][: most(CURVED)]
    owner = layout.owner.tolist()
    leading = order[: 1 + math.ceil(LEADING * size**0.5)].tolist()
    pairs = [(i, j) for i, j in combinations(sorted(leading), 2) if owner[i] != owner[j]]
    squashed = _squashed(columns[:, plain])
    centre = torch.zeros(len(owner)).index_copy(0, plain, share @ squashed)
    scanned, searched = _scan(squashed - centre[plain], score, plain, layout, pairs)
    scanned = scanned[: most(SCANNED_PAIRS)]
    rules = find_rules(columns, score, information, int(RULE_TREES * size))

    def family(column: int, usual: Family) -> Family:
        return Family.BASELINE if column == layout.baseline else usual

    groups: list[Group] = [(1, Family.FREE)]
    start = 0
    for count in layout.owner[plain].unique_consecutive(return_counts=True)[1].tolist():
        if count >= MANY_LEVELS:
            groups.append((count, Family.CATEGORY))
        else:
            for j in plain[start : start + count].tolist():
                known = layout.importance[j] > KNOWN_IMPORTANCE
                groups.append((1, family(j, Family.KNOWN_COLUMN if known else Family.COLUMN)))
        start += count
    groups += [(len(WAVES), family(j, Family.CURVE)) for j in curved.tolist()]
    groups += [(1, Family.PRODUCT)] * len(pairs) + [(1, Family.SCANNED_PRODUCT)] * len(scanned)
    groups += [(1, Family.RULE + len(rule) - 1) for rule in rules]

    passed_over = torch.zeros(FAMILIES, dtype=torch.float64)
    passed_over[Family.COLUMN] = len(owner) - len(plain)
    passed_over[Family.CURVE] = 0.7 * (int(layout.continuous.sum()) - len(curved))
    passed_over[Family.SCANNED_PRODUCT] = searched / 3
    passed_over[Family.RULE :] = len(owner) * torch.tensor(RULES_SEARCHED)
    sides = torch.tensor(pairs + scanned, dtype=torch.long).reshape(-1, 2).T
    return Terms(plain, curved, sides, centre, rules, groups, passed_over)


def _squashed(columns: Tensor) -> Tensor:
    """Bounded, so that two extreme values do not make a far more extreme product."""
    return 1.6 * columns.tanh()


def _chi_squared(terms: Tensor, score: Tensor, share: Tensor) -> Tensor:
    """[terms]: the score test of each one alone."""
    centred = terms - share @ terms
    return (score @ centred) ** 2 / (score**2 @ centred.square_() + 1e-20)


def _scan(
    centred: Tensor, score: Tensor, names: Tensor, layout: Layout, taken: Sequence[tuple[int, int]]
) -> tuple[list[tuple[int, int]], int]:
    """The other pairs of the columns `names`, best first by a score test, and how many there are.

    This finds two features that matter only together, which trees are too greedy to see.
    """
    weighted = centred.T * score
    tests = (weighted @ centred) ** 2 / (weighted.square_() @ centred.square() + 1e-20)
    owner = layout.owner[names]
    allowed = (owner[:, None] != owner).triu().nonzero()
    order = tests[tuple(allowed.T)].argsort(descending=True, stable=True)
    best = names[allowed[order[: SCANNED_PAIRS + len(taken)]]].tolist()
    return [(i, j) for i, j in best if (i, j) not in taken], len(allowed)
