"""The paper's objective, term by term."""

from dataclasses import replace

import pytest
import torch

from idum_training.models.discrepancy import discrepancy
from idum_training.models.idum.network import Idum
from idum_training.models.registry import hyper_for
from tests.support.logs import experiment, study_of

HYPER = hyper_for("idum-paper")


@pytest.fixture(scope="module")
def job():
    return study_of(experiment(500)).job(HYPER)


def network(job, **changes):
    torch.manual_seed(0)
    return Idum(job.task, replace(HYPER, **changes))


@pytest.mark.parametrize(
    ("term", "moved"),
    [
        ("served", {"backbone", "sufficiency", "mask", "heads"}),
        ("sufficiency", {"backbone", "sufficiency", "mask", "heads"}),
        ("monotonicity", {"backbone", "sufficiency", "necessity", "mask", "heads"}),
        ("separability", {"backbone", "sufficiency", "necessity", "mask"}),
        ("kl", {"backbone", "sufficiency", "necessity"}),
        ("balance", {"backbone"}),
    ],
)
def test_each_term_moves_the_parts_that_it_should(job, term, moved):
    model = network(job)
    model.terms(job.data, 1_000)[term].backward()
    assert {
        name.split(".")[0]
        for name, p in model.named_parameters()
        if p.grad is not None and p.grad.abs().max() > 1e-12
    } == moved


@pytest.mark.parametrize(("part", "rises"), [("necessity", True), ("heads", False)])
def test_the_adversary_climbs_the_monotonicity_that_the_rest_descend(job, part, rises):
    model = network(job, monotonicity=1.0)

    def term():
        torch.manual_seed(1)
        return model.terms(job.data, 1_000)["monotonicity"]

    (before := term()).backward()
    torch.optim.Adam(getattr(model, part).parameters(), 1e-3).step()
    assert (term() > before) == rises


@pytest.mark.parametrize(
    ("switch", "gone"),
    [
        ({"invariance": False}, {"sufficiency", "monotonicity", "separability", "kl"}),
        ({"balance": 0}, {"balance"}),
    ],
)
def test_an_ablation_removes_its_terms(job, switch, gone):
    assert (
        network(job).terms(job.data, 0).keys() - network(job, **switch).terms(job.data, 0).keys()
        == gone
    )


def test_the_mask_is_nearly_k_hot_and_fixed_when_served(job):
    mask, code = network(job, served_mask="top-k").mask, torch.randn(4, 50, HYPER.code)
    assert (mask(code).sum(2) == mask.k).all()
    assert 1 < mask.sample(code).sum(2).min() <= mask.sample(code).sum(2).max() <= mask.k
    assert not torch.equal(mask.sample(code), mask.sample(code))
    assert network(job, mask=False).mask is None


def test_a_member_learns_nothing_from_its_own_fold(job):
    model = network(job)
    x = job.data["x"]
    model.loss(
        {name: column[job.data["fold"] == 2] for name, column in job.data.items()}, 1_000
    ).backward()
    moved = [any(p.grad[member].abs().max() > 0 for p in model.parameters()) for member in range(4)]
    assert (moved, model(x).shape) == ([True, True, False, True], (4, len(x), 2))


@pytest.mark.parametrize("kind", ["mmd", "wasserstein"])
def test_discrepancy_grows_as_the_arms_move_apart(kind):
    torch.manual_seed(0)
    code, arm, present = (
        torch.randn(1, 96, 4),
        torch.arange(96) % 2,
        torch.ones(1, 96, dtype=torch.bool),
    )
    gaps = [
        float(discrepancy(kind, code + shift * arm[:, None], arm, present, 2))
        for shift in (0, 1, 3)
    ]
    assert 0 <= gaps[0] < gaps[1] < gaps[2]
    assert discrepancy(kind, code, 0 * arm, present, 2) == 0
