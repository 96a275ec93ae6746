"""The paper's objective, term by term."""

from dataclasses import replace

import pytest
import torch

from idum_training.models.discrepancy import discrepancy
from idum_training.models.idum.network import Idum
from idum_training.models.registry import settings_for
from tests.support.logs import experiment, prepare

SETTINGS = settings_for("idum-paper")


@pytest.fixture(scope="module")
def context():
    return prepare(experiment(500)).context(SETTINGS)


def network(context, **changes):
    torch.manual_seed(0)
    return Idum(context.spec, replace(SETTINGS, **changes))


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
def test_each_term_moves_the_parts_that_it_should(context, term, moved):
    model = network(context)
    model.terms(context.data, 1_000)[term].backward()
    assert {
        name.split(".")[0]
        for name, p in model.named_parameters()
        if p.grad is not None and p.grad.abs().max() > 1e-12
    } == moved


@pytest.mark.parametrize(("part", "rises"), [("necessity", True), ("heads", False)])
def test_the_adversary_climbs_the_monotonicity_that_the_rest_descend(context, part, rises):
    model = network(context, monotonicity=1.0)

    def term():
        torch.manual_seed(1)
        return model.terms(context.data, 1_000)["monotonicity"]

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
def test_an_ablation_removes_its_terms(context, switch, gone):
    assert (
        network(context).terms(context.data, 0).keys()
        - network(context, **switch).terms(context.data, 0).keys()
        == gone
    )


def test_the_mask_is_nearly_k_hot_and_fixed_when_served(context):
    mask = network(context, served_mask="top-k").mask
    code = torch.randn(4, 50, SETTINGS.code)
    assert (mask(code).sum(2) == mask.k).all()
    assert 1 < mask.sample(code).sum(2).min() <= mask.sample(code).sum(2).max() <= mask.k
    assert not torch.equal(mask.sample(code), mask.sample(code))
    assert network(context, mask=False).mask is None


def test_a_member_learns_nothing_from_its_own_fold(context):
    model = network(context)
    x = context.data["x"]
    model.loss(
        {name: column[context.data["fold"] == 2] for name, column in context.data.items()}, 1_000
    ).backward()
    moved = [any(p.grad[member].abs().max() > 0 for p in model.parameters()) for member in range(4)]
    assert (moved, model(x).shape) == ([True, True, False, True], (4, len(x), 2))


@pytest.mark.parametrize("kind", ["mmd", "wasserstein"])
def test_discrepancy_grows_as_the_arms_move_apart(kind):
    torch.manual_seed(0)
    code = torch.randn(1, 96, 4)
    arm = torch.arange(96) % 2
    present = torch.ones(1, 96, dtype=torch.bool)
    gaps = [
        float(discrepancy(kind, code + shift * arm[:, None], arm, present, 2))
        for shift in (0, 1, 3)
    ]
    assert 0 <= gaps[0] < gaps[1] < gaps[2]
    assert discrepancy(kind, code, 0 * arm, present, 2) == 0


@pytest.mark.parametrize("shared", [False, True])
def test_each_code_draws_its_own_mask_unless_it_is_shared(context, shared):
    """With no offset the two codes are equal, so only their masks can set them apart."""
    model = network(context, shared_mask=shared, separability=1.0)
    torch.nn.init.zeros_(model.necessity.weight)
    hinge = model.terms(context.data, 1_000)["separability"].item()
    assert (hinge == pytest.approx(0.75 * SETTINGS.margin, abs=1e-3)) == shared
