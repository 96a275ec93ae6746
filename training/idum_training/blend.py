"""The default model: three IDUM networks, blended and calibrated on rows that they never saw."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor, nn

from idum_training.fit import fit, out_of_fold
from idum_training.job import Job
from idum_training.log import Floats, Integers
from idum_training.networks.learner import Learner
from idum_training.networks.variants import Likelihood, Robust, Taught
from idum_training.teacher import lessons

PRIOR_SPREAD = 0.3
"""How far a part's weight is expected to lie from an equal share, before the log is heard."""
NEGLIGIBLE = 0.02
CENTRING_ROWS = 4_000


class Blend(nn.Module):
    """The baseline is the likelihood network's; the uplift is a weighted sum over the parts."""

    shift: Tensor

    def __init__(
        self, parts: Mapping[str, Learner], weights: Mapping[str, float], shift: Tensor
    ) -> None:
        super().__init__()
        self.weights = dict(weights)
        self.parts = nn.ModuleDict(
            {n: part for n, part in parts.items() if weights[n] or n == "likelihood"}
        )
        self.register_buffer("shift", shift)

    def forward(self, x: Tensor) -> Tensor:
        outputs = {name: part(x) for name, part in self.parts.items()}
        blended = outputs["likelihood"][..., :1] + self.shift
        for name, output in outputs.items():
            blended = blended + self.weights[name] * _uplift(output)
        return blended


def fit_blend(job: Job) -> Blend:
    parts, surprise = fit_parts(job)
    return blend(job, parts, surprise)


def fit_parts(job: Job) -> tuple[dict[str, Learner], Floats]:
    """The networks, and what neither they nor the trees can predict of each outcome."""
    hyper, nuisance, task = job.hyper, job.nuisance, job.task
    data = job.data | {"weight": job.tensor(nuisance.overlap) * job.balancing}
    gains = job.forest.forest.gains()[:, : len(job.log.features)]
    task = replace(task, leading=_leading(task.inputs.owner.cpu().numpy(), gains)[: hyper.leading])
    priced = replace(task, prices=job.tensor(np.where(gains > 0, hyper.lo, hyper.hi)))
    parts = {"likelihood": fit(Likelihood(priced, hyper), data)}

    by_network = job.log.y - (_held_out(parts["likelihood"], job) * nuisance.propensity).sum(1)
    gap = nuisance.surprise - by_network
    surprise = nuisance.surprise - gap * np.clip(
        gap @ nuisance.surprise / (gap @ gap + 1e-30), 0, 1
    )
    if hyper.robust:
        more = {
            "surprise": job.tensor(surprise),
            "lottery": job.tensor(nuisance.lottery),
            "weight": job.tensor(nuisance.correction) * job.balancing,
        }
        noisy = replace(task, noise=float(surprise.std() / task.link.spread))
        parts["robust"] = fit(
            Robust(noisy, replace(hyper, sparsity=hyper.robust_sparsity)), data | more
        )
    if hyper.teacher:
        student = replace(
            hyper, sparsity=0.0, quantiles=hyper.taught_quantiles, rounds=hyper.taught_rounds
        )
        taught = lessons(job)
        scale = float(taught["teacher"][..., 1:].std(0).mean()) + 1e-6 * task.link.spread
        parts["taught"] = fit(Taught(task, student, taught["teacher"].mean((0, 1)), scale), taught)
    return parts, surprise


def blend(job: Job, parts: Mapping[str, Learner], surprise: Floats) -> Blend:
    """Weights that are not negative, and a shift for each arm, that minimise the held-out R-loss."""
    equal = np.full(len(parts), 1 / len(parts))
    with torch.no_grad():
        sample = job.data["x"][:: 1 + len(surprise) // CENTRING_ROWS]
        means = (
            torch.stack([_uplift(part(sample)).mean(1) for part in parts.values()]).cpu().numpy()
        )
    if not job.hyper.calibrate:
        return Blend(
            parts, dict(zip(parts, equal.tolist(), strict=True)), job.tensor(0 * means[0, :, None])
        )

    # A member's mean is the other folds' luck, which runs against its own fold's. So it is removed.
    root = np.sqrt(job.nuisance.correction)
    lottery = job.nuisance.lottery * root[:, None]
    shapes = []
    for part, mean in zip(parts.values(), means, strict=True):
        held_out = _held_out(part, job)
        shapes.append(((held_out - held_out[:, :1] - mean[job.fold]) * lottery).sum(1))
    columns = np.column_stack([*shapes, surprise * root])
    levels = np.linalg.lstsq(lottery[:, 1:], columns)[0]
    columns -= lottery[:, 1:] @ levels
    pull = (columns[:, -1] - columns[:, :-1] @ equal).std() / PRIOR_SPREAD * np.eye(len(parts))
    weights = nnls(np.vstack([columns[:, :-1], pull]), np.append(columns[:, -1], pull @ equal))[0]
    weights[weights < NEGLIGIBLE] = 0
    level = np.append(0, levels[:, -1] - levels[:, :-1] @ weights)
    shift = level - np.tensordot(weights, means, 1)
    return Blend(parts, dict(zip(parts, weights.tolist(), strict=True)), job.tensor(shift[:, None]))


def _leading(owner: Integers, gains: Floats) -> list[int]:
    """The columns of the features that most folds' trees use, best first; two of a category's."""
    ranked = [j for j in np.argsort(-gains.sum(0), kind="stable") if (gains[:, j] > 0).mean() > 0.5]
    return [int(column) for j in ranked for column in np.flatnonzero(owner == j)[:2]]


def _uplift(outcomes: Tensor) -> Tensor:
    return outcomes - outcomes[..., :1]


def _held_out(part: Learner, job: Job) -> Floats:
    return out_of_fold(part, job.data).double().cpu().numpy()
