"""The regression's prior follows the log."""

import pytest
import torch

from idum_training.models.ensemble.shrinkage import Likelihood, Prior, posterior

ROWS = 2_000
TERMS = 100


def fit(truth, passed_over=0.0, noise=1.0):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(ROWS, TERMS, generator=generator).double()
    y = x @ truth + noise * torch.randn(ROWS, generator=generator)
    prior = Prior(
        group=torch.arange(TERMS),
        family=torch.ones(TERMS, dtype=torch.long),
        passed_over=torch.tensor([0, passed_over]).double(),
        information=torch.full((TERMS,), float(ROWS)).double(),
    )
    mean, root = posterior(Likelihood(x.T @ x, y @ x, float(y @ y), ROWS, ROWS), prior)
    return mean, root.norm(dim=1), torch.linalg.lstsq(x, y).solution


@pytest.mark.parametrize(
    ("truth", "share"),
    [
        (torch.zeros(TERMS), 0.2),
        (0.3 * (torch.arange(TERMS) < 3), 0.35),
        (0.015 * (-1) ** torch.arange(TERMS), 0.65),
    ],
    ids=["nothing", "a few large", "many small"],
)
def test_one_fit_beats_least_squares_whether_effects_are_sparse_or_dense(truth, share):
    mean, _, least_squares = fit(truth.double())
    assert (mean - truth).norm() < share * (least_squares - truth).norm()


def test_a_term_that_a_search_found_needs_more_evidence():
    truth = 0.08 * (torch.arange(TERMS) < 3).double()
    assert fit(truth, passed_over=1e5)[0][:3].sum() < fit(truth)[0][:3].sum() / 2


def test_the_noise_is_learnt_from_the_fit():
    spread = fit(torch.ones(TERMS).double(), noise=0.2)[1]
    assert float(spread.mean()) == pytest.approx(0.2 / ROWS**0.5, rel=0.1)
