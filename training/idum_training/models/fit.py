"""The one fit loop. It needs only torch and numpy, and keeps the data on the device."""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from idum_training.models.layers import chunk_rows
from idum_training.models.learner import Batch, Learner
from idum_training.models.settings import ModelSettings

FEWEST_STEPS = 40
MOST_STEPS = 120
CHUNK_ROWS = 4_096
WATCHED_ROWS = 200_000
AVERAGED_STEPS = 100


def fit(learner: Learner, data: Batch) -> Learner:
    """Train the learner with Adam, and stop early on its held-out loss.

    Return a copy with the running average of the weights, as it was when that loss was lowest.
    """
    settings = learner.settings
    rows = len(data["x"])
    learner.to(data["x"].device)
    average = deepcopy(learner).requires_grad_(False)
    slow = learner.adversary()
    rest = [p for p in learner.parameters() if all(p is not q for q in slow)]
    groups: list[dict[str, Any]] = [
        {"params": rest},
        {"params": slow, "lr": settings.learning_rate / 10},
    ]
    optimiser = torch.optim.Adam(
        groups,
        lr=settings.learning_rate,
        weight_decay=settings.ridge,
        fused=True,
    )
    size, steps = schedule(rows, settings)
    batches = _batches(data, size)
    watched = {name: column[:: math.ceil(rows / WATCHED_ROWS)] for name, column in data.items()}
    averaged: list[Tensor] = list(average.parameters())
    current: list[Tensor] = list(learner.parameters())

    best = deepcopy(average)
    best_loss = math.inf
    best_round = 0
    for round in range(settings.rounds):
        for step in range(round * steps, (round + 1) * steps):
            optimiser.zero_grad()
            learner.loss(next(batches), step).backward()
            optimiser.step()
            # The average is short at first, so that it soon forgets the random start.
            decay = 1 - max(1 / AVERAGED_STEPS, 4 / (step + 4))
            get_ema_multi_avg_fn(decay)(averaged, current, step)
        loss = held_out_loss(average, watched)
        if loss < best_loss:
            best = deepcopy(average)
            best_loss = loss
            best_round = round
        elif round - best_round >= settings.patience:
            break
    if not math.isfinite(best_loss):
        raise FloatingPointError("The held-out loss was never finite.")
    return best.eval()


def schedule(rows: int, settings: ModelSettings) -> tuple[int, int]:
    """The batch size, which grows with the log, and the steps in a round."""
    size = min(max(settings.batch, rows // 200), max(rows // 4, 32), rows)
    return size, min(max(rows // size, FEWEST_STEPS), MOST_STEPS)


def held_out_loss(learner: Learner, data: Batch) -> float:
    """The weighted mean of each row's error under the member that never saw it."""
    errors = _by_chunks(data, lambda batch: learner.errors(learner.raw(batch["x"]), batch))
    return float((errors.double() * data["weight"]).mean())


def out_of_fold(learner: nn.Module, data: Batch) -> Tensor:
    """[rows, arms]: each row's expected outcomes, from the member that never saw it."""
    return _by_chunks(data, lambda batch: learner(batch["x"]))


@torch.no_grad()
def _by_chunks(data: Batch, by_member: Callable[[Batch], Tensor]) -> Tensor:
    """Apply `by_member` a chunk at a time, and keep each row's result from its own fold."""
    parts = []
    size = chunk_rows(data["x"], CHUNK_ROWS)
    for start in range(0, len(data["x"]), size):
        batch = {name: column[start : start + size] for name, column in data.items()}
        fold = batch["fold"]
        parts.append(by_member(batch)[fold, torch.arange(len(fold), device=fold.device)])
    return torch.cat(parts)


def _batches(data: Batch, size: int) -> Iterator[Batch]:
    """Shuffled batches of one size, without end."""
    rows = len(data["x"])
    device = data["x"].device
    while True:
        for index in torch.randperm(rows, device=device)[: rows - rows % size].split(size):
            yield {name: column.index_select(0, index) for name, column in data.items()}
