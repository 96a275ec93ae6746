"""The one fit loop. It needs only torch and numpy, and keeps the data on the device."""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from idum_training.models.layers import chunk_rows
from idum_training.models.learner import Batch, Learner
from idum_training.models.settings import Hyper

FEWEST_STEPS, MOST_STEPS = 40, 120
CHUNK_ROWS = 4_096
WATCHED_ROWS = 200_000
AVERAGED_STEPS = 100


def fit(learner: Learner, data: Batch) -> Learner:
    """Return the running average of the weights, as it was when its held-out loss was lowest."""
    hyper, rows = learner.hyper, len(data["x"])
    learner.to(data["x"].device)
    average = deepcopy(learner).requires_grad_(False)
    slow = learner.adversary()
    rest = [p for p in learner.parameters() if all(p is not q for q in slow)]
    groups: list[dict[str, Any]] = [
        {"params": rest},
        {"params": slow, "lr": hyper.learning_rate / 10},
    ]
    optimiser = torch.optim.Adam(
        groups,
        lr=hyper.learning_rate,
        weight_decay=hyper.ridge,
        fused=True,
    )
    size, steps = schedule(rows, hyper)
    batches = _batches(data, size)
    watched = {name: column[:: math.ceil(rows / WATCHED_ROWS)] for name, column in data.items()}
    kept: list[Tensor] = list(average.parameters())
    moving: list[Tensor] = list(learner.parameters())

    best, best_loss, best_round = deepcopy(average), math.inf, 0
    for round in range(hyper.rounds):
        for step in range(round * steps, (round + 1) * steps):
            optimiser.zero_grad()
            learner.loss(next(batches), step).backward()
            optimiser.step()
            with torch.no_grad():
                torch._foreach_lerp_(kept, moving, max(1 / AVERAGED_STEPS, 4 / (step + 4)))
        loss = held_out_loss(average, watched)
        if loss < best_loss:
            best, best_loss, best_round = deepcopy(average), loss, round
        elif round - best_round >= hyper.patience:
            break
    if not math.isfinite(best_loss):
        raise FloatingPointError("The held-out loss was never finite.")
    return best.eval()


def schedule(rows: int, hyper: Hyper) -> tuple[int, int]:
    """The batch size, which grows with the log, and the steps in a round."""
    size = min(max(hyper.batch, rows // 200), max(rows // 4, 32), rows)
    return size, min(max(rows // size, FEWEST_STEPS), MOST_STEPS)


def held_out_loss(learner: Learner, data: Batch) -> float:
    errors = _by_chunks(data, lambda batch: learner.errors(learner.raw(batch["x"]), batch))
    return float((errors.double() * data["weight"]).mean())


def out_of_fold(learner: nn.Module, data: Batch) -> Tensor:
    """[rows, arms]: each row's expected outcomes, from the member that never saw it."""
    return _by_chunks(data, lambda batch: learner(batch["x"]))


@torch.no_grad()
def _by_chunks(data: Batch, by_member: Callable[[Batch], Tensor]) -> Tensor:
    parts, size = [], chunk_rows(data["x"], CHUNK_ROWS)
    for start in range(0, len(data["x"]), size):
        batch = {name: column[start : start + size] for name, column in data.items()}
        fold = batch["fold"]
        parts.append(by_member(batch)[fold, torch.arange(len(fold), device=fold.device)])
    return torch.cat(parts)


def _batches(data: Batch, size: int) -> Iterator[Batch]:
    rows, device = len(data["x"]), data["x"].device
    while True:
        for index in torch.randperm(rows, device=device)[: rows - rows % size].split(size):
            yield {name: column.index_select(0, index) for name, column in data.items()}
