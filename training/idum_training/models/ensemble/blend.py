"""The default model: distil the blended teachers into one IDUM network."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from idum.arrays import Floats, Indices, Matrix
from idum_training.models.context import FitContext
from idum_training.models.ensemble.settings import EnsembleSettings
from idum_training.models.ensemble.student import STEP_WIDTH, Step, Student
from idum_training.models.ensemble.teachers import CHUNK_ROWS, Teachers, fit_teachers, side_by_side
from idum_training.models.fit import fit
from idum_training.models.learner import Learner
from idum_training.models.link import Link
from idum_training.models.trained import Trained

DISTILLATION_ROWS = 24_000
SWAPPED_SHARE = 0.3
MOST_STEPS = 32
UNMODELLED = 1.8
"""The regression's posterior variance is widened by this, for shapes that it has no term for."""


@dataclass(frozen=True)
class Compressed:
    """Some outputs as a few standardised principal components: `level + scores @ loadings`."""

    scores: Floats
    level: Floats
    loadings: Floats
    shares: Floats
    """[components]: of the outputs' variance."""

    @classmethod
    def of(cls, outputs: Floats, negligible: float) -> Self:
        """A component with a smaller share of the variance is left out."""
        level = outputs.mean(0)
        scores, sizes, axes = np.linalg.svd(outputs - level, full_matrices=False)
        shares = (sizes**2 + 1e-30) / (sizes**2 + 1e-30).sum()
        kept = shares >= min(negligible, shares[0])
        root = len(outputs) ** 0.5
        return cls(
            scores[:, kept] * root, level, (sizes[:, None] * axes)[kept] / root, shares[kept]
        )


class Blend(nn.Module):
    """The student, with its heads turned back into outcomes and uncertainty."""

    level: Tensor
    loadings: Tensor

    def __init__(
        self, student: Learner, link: Link, parts: list[Compressed], weights: Mapping[str, float]
    ) -> None:
        """`parts` are uplift, the baseline on the link's scale, and the uncertainty's logarithm."""
        super().__init__()
        self.student = student
        self.link = link
        self.weights = dict(weights)
        self.arms = len(parts[0].level)
        level = np.concatenate([part.level for part in parts])
        loadings = torch.block_diag(*(torch.tensor(part.loadings) for part in parts))
        self.register_buffer("level", torch.tensor(level).float()[:, None])
        self.register_buffer("loadings", loadings.T.float().contiguous())

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        outputs = torch.addmm(self.level, self.loadings, self.student.raw(x)[0].T)
        uplift, raw, logarithm = outputs.split([self.arms, 1, self.arms])
        baseline = self.link.expected(raw)
        return torch.cat([baseline, baseline + uplift]).T, logarithm.clamp(max=60).exp().T


def fit_blend(context: FitContext[EnsembleSettings]) -> Trained:
    """The held-out predictions are the teachers' own, since the student learns from them all."""
    teachers = fit_teachers(context)
    rng = np.random.default_rng(context.seed)
    size = min(DISTILLATION_ROWS, 25 * len(context.fold))
    rows = np.resize(rng.permutation(len(context.fold)), size)
    x = _perturbed(context.log.x[rows], rng)
    columns = context.inputs.of(x)

    def answers(chunk: Indices) -> tuple[Floats, Floats]:
        propensity = context.nuisance.propensity[rows[chunk]]
        return _answers(teachers, x[chunk], columns[chunk], propensity)

    chunks = np.array_split(np.arange(size), 1 + size // CHUNK_ROWS)
    outcomes, variance = map(np.concatenate, zip(*side_by_side(answers, chunks), strict=True))
    link = context.spec.link
    parts = [
        Compressed.of(outcomes[:, 1:] - outcomes[:, :1], 1e-3),
        Compressed.of(link.raw(outcomes[:, 0])[:, None], 1),
        Compressed.of(np.log(variance + 1e-12 * link.spread**2) / 2, 0.05),
    ]
    emphasis = np.concatenate([parts[0].shares ** 0.5, [0.2], 0.03 * parts[2].shares])
    data = {
        "x": columns.to(context.device),
        "arm": context.tensor(context.log.arm[rows]),
        "fold": context.tensor(np.zeros(size, np.int64)),
        "weight": context.tensor(np.ones(size)),
        "target": context.tensor(np.hstack([part.scores for part in parts])),
    }
    steps = _steps(teachers, context.inputs.numbers)
    student = fit(
        Student(context.spec, context.settings, steps, torch.tensor(emphasis).float()), data
    )
    blend = Blend(student, link, parts, teachers.weights).to(context.device)
    return Trained(blend, teachers.held_out(context))


def _answers(
    teachers: Teachers, x: Matrix, columns: Tensor, propensity: Floats
) -> tuple[Floats, Floats]:
    """The members' mean outcomes [rows, 1 + arms], and the variance of uplift's error [rows, arms].

    That is one member's posterior variance, plus how much all the teachers disagree.
    """
    lessons = [member.teach(x, columns) for member in teachers.members]
    outcomes = [
        teachers.outcomes(k, lesson, propensity, teachers.widening)
        for k, lesson in enumerate(lessons)
    ]
    first = teachers.members[0]
    shares = np.concatenate([stack.weights for stack in teachers.stacks]) + 1e-9
    responses = np.hstack([lesson.responses for lesson in lessons])
    gaps = responses - np.average(responses, 1, shares)[:, None]
    disagreement = np.outer(np.average(gaps**2, 1, shares), first.strength**2)
    variance = UNMODELLED * first.regression.variance(lessons[0].users) + disagreement
    return np.average(outcomes, 0, teachers.shares), variance


def _steps(teachers: Teachers, numbers: int) -> list[Step]:
    """The thresholds of the regressions' largest rules, on the first so many columns."""
    sizes = Counter[Step]()
    for member in teachers.members:
        for rule, size in member.regression.rules():
            sizes.update({Step(each.column, each.threshold): size**2 for each in rule})
    steps: list[Step] = []
    for step, _ in sizes.most_common():
        near = (
            o.column == step.column and abs(o.threshold - step.threshold) < STEP_WIDTH / 2
            for o in steps
        )
        if step.column < numbers and not any(near):
            steps.append(step)
    return steps[:MOST_STEPS]


def _perturbed(x: Matrix, rng: np.random.Generator) -> Matrix:
    """Swap some values in half of the rows, so that the student learns away from the log too."""
    swapped = (rng.random(x.shape) < SWAPPED_SHARE) & (rng.random((len(x), 1)) < 0.5)
    return np.where(swapped, rng.permuted(x, axis=0), x)
