"""Add a model of cost to a fitted model. It comes last, so the uplift is the same without it."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from idum.arrays import Floats
from idum.errors import listed, quoted
from idum.metrics.results import Finding
from idum_training.costs.calibration import Calibration
from idum_training.costs.evidence import FEWEST_DISCOUNTS, KnownCosts, known_weights, learnable
from idum_training.costs.network import CostNetwork
from idum_training.data.finding import new_finding
from idum_training.data.log import Log
from idum_training.export.fitted_model import FittedModel
from idum_training.models.devices import seeded
from idum_training.models.fit import fit, out_of_fold

LEAST_RELEVANCE = 0.05
"""A log whose effect has faded may still be the only one that shows an arm's cost."""
TOP_SHARE = 0.3
"""Of the users, those who gain most."""


class ServedCost(nn.Module):
    """Input columns, and the outcomes [rows, 1 + arms], to each arm's cost [rows, arms]."""

    def __init__(self, network: nn.Module, calibration: Calibration) -> None:
        super().__init__()
        self.network = network
        self.calibration = calibration

    def forward(self, columns: Tensor, outcomes: Tensor) -> Tensor:
        return self.calibration(self.network(columns).mean(0), outcomes)


def with_costs(fitted: FittedModel) -> tuple[FittedModel, list[Finding]]:
    """The model with the cost of each arm that its log shows, and a finding of any other arm."""
    context = fitted.context
    log = context.log
    if log.cost is None:
        return fitted, []
    weight = known_weights(log) * context.nuisance.correction
    if log.relevance is not None:
        weight *= log.relevance.clip(LEAST_RELEVANCE)
    learnt = learnable(log.arms, log.cost * (weight > 0))
    findings = _not_learnt(log, [n for n, ok in zip(log.arms.names, learnt, strict=True) if not ok])
    if not learnt.any():
        return fitted, findings
    weight *= learnt[log.arm - 1]
    weight /= weight[weight > 0].mean()
    rows = np.flatnonzero(weight)
    known = KnownCosts(log.arm[rows] - 1, log.cost[rows], weight[rows])

    scores = fitted.held_out.scores
    change = np.pad(log.roles.sign * scores.uplift, ((0, 0), (1, 0)))
    outcomes = torch.tensor(scores.baseline[:, None] + change, dtype=torch.float32)
    with seeded(context.seed, torch.device("cpu"), len(rows)):
        everyone = {"x": context.inputs.of(log.x), "fold": torch.tensor(context.fold)}
        data = {name: column[rows] for name, column in everyone.items()} | {
            "arm": torch.tensor(known.arm),
            "y": torch.tensor(known.cost, dtype=torch.float32),
            "weight": torch.tensor(known.weight, dtype=torch.float32),
        }
        network = fit(CostNetwork(context.spec, known), data)
        raw = out_of_fold(network, everyone)
        calibration = Calibration(context.spec.link, raw[rows], outcomes[rows], known, learnt)
        predicted = calibration(raw, outcomes).double().numpy()
    fitted.served.cost = ServedCost(network, calibration).eval()
    errors = {
        name: _error(log, each, weight, predicted[:, each], scores.uplift[:, each])
        for each, name in enumerate(log.arms.names)
        if learnt[each]
    }
    held_out = replace(fitted.held_out, scores=replace(scores, cost=predicted))
    return replace(fitted, held_out=held_out, cost_errors=errors), findings


def _error(log: Log, arm: int, weight: Floats, predicted: Floats, uplift: Floats) -> float:
    """The relative standard error of the arm's total cost among the users who gain most by it.

    One usual discount is added to the errors, so that a group in which none was seen is in doubt.
    """
    assert log.cost is not None
    got = (log.arm == arm + 1) & (weight > 0)
    top = got & (uplift >= np.quantile(uplift[log.typical], 1 - TOP_SHARE))
    residuals = weight[top] * (log.cost[top] - predicted[top])
    if log.unit is not None:
        residuals = np.bincount(log.unit[top], residuals)
    spread = np.hypot(np.linalg.norm(residuals), log.cost[got & (log.cost > 0)].mean())
    return round(float(spread / max(weight[top] @ predicted[top], spread)), 4)


def _not_learnt(log: Log, arms: list[str]) -> list[Finding]:
    if not arms:
        return []
    message = (
        f"The cost of {listed(arms)} was not learnt: column {quoted(log.roles.cost)} shows under "
        f"{FEWEST_DISCOUNTS} discounts, or leaves out all who bought or all who did not."
    )
    return [new_finding("cost", message, log.roles.cost)]
