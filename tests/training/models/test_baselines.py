"""The baselines follow their papers."""

import pytest
import torch

from idum_training.models.baselines.fitting import arm_weights
from idum_training.models.baselines.networks import EXPERTS, Unite
from idum_training.models.registry import settings_for
from tests.support.logs import experiment, prepare


def test_cfrnet_weighs_a_row_by_one_over_twice_its_arms_share():
    data = {"arm": torch.tensor([0, 0, 0, 1]), "weight": torch.ones(4)}
    assert arm_weights(data, 2).tolist() == pytest.approx([2 / 3, 2 / 3, 2 / 3, 2])


def test_unites_experts_share_no_weights():
    context = prepare(experiment(200)).context(settings_for("unite"))
    network = Unite(context.spec, context.settings)
    network.experts(context.data["x"])[0].sum().backward()
    for weights in network.experts.parameters():
        moved = weights.grad.flatten(1).abs().amax(1) > 0
        assert moved.tolist() == [True] + [False] * (EXPERTS * network.members - 1)
