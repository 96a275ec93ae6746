"""A regression of the outcome on the features, whatever the arm: who would buy anyway.

It takes noise out of the outcome, and is itself a feature, since an offer often moves the users
with a middling chance of buying most.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from idum.arrays import Floats
from idum_training.models.ensemble.evidence import Evidence
from idum_training.models.ensemble.least_squares import Block, fit_blocks, inverse_variances
from idum_training.models.ensemble.terms import Layout, Terms, choose_terms
from idum_training.models.link import Link

SAMPLE_ROWS = 4_000
QUANTILES = np.linspace(0.005, 0.995, 33)


@dataclass(frozen=True)
class Baseline:
    """A sparse generalised linear model of m(x). Its output is on the link's scale."""

    link: Link
    terms: Terms
    coefficients: Tensor
    quantiles: Floats
    """Of its output on the log."""
    importance: Tensor
    """[columns], from 0 to 1."""

    @classmethod
    def fit(cls, evidence: Evidence, layout: Layout) -> Self:
        """By one step of Fisher scoring, from the nuisance trees' predictions."""
        link = evidence.link
        start, expected, slope = link.linearised(evidence.expected)
        errors = (evidence.y - expected) / slope
        weight = inverse_variances(evidence.weight * slope**2 / link.variance(expected), errors)
        response = start + errors
        score = torch.tensor(weight * response).float()
        terms = choose_terms(evidence.columns, score, torch.tensor(weight).float(), layout)
        coefficients, _ = fit_blocks(
            [Block(terms.groups, terms.passed_over, weight.sum())],
            lambda rows: terms(evidence.columns[rows]),
            response,
            weight,
            errors,
            [np.arange(len(weight))],
        )
        sample = terms(evidence.columns[:SAMPLE_ROWS])
        importance = terms.by_column(coefficients**2 * sample.var(1), len(layout.owner))
        return cls(
            link,
            terms,
            coefficients,
            np.quantile((coefficients @ sample).double().numpy(), QUANTILES),
            importance / importance.max().clamp(min=1e-30),
        )

    def __call__(self, columns: Tensor) -> Floats:
        """[rows], held near to what it gave on the log."""
        low, high = self.quantiles[[0, -1]]
        reach = (high - low) / 4
        return (
            (self.coefficients @ self.terms(columns))
            .double()
            .numpy()
            .clip(low - reach, high + reach)
        )
