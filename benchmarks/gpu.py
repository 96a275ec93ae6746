"""Time the fit loop on a GPU, against the CPU and a DataLoader loop. It needs torch and numpy.

With `--bundle`, it instead finds the batch size from which onnxruntime gains on the GPU.
"""

import argparse
import sys
import time
import timeit
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, StackDataset

from benchmarks.markdown import print_table
from idum_training.models.fit import fit, schedule
from idum_training.models.idum.network import Idum
from idum_training.models.idum.settings import IdumSettings
from idum_training.models.inputs import Inputs
from idum_training.models.learner import Batch, Learner, NetworkSpec
from idum_training.models.link import Link

ROOT = Path(__file__).parents[1]
FEATURES = 83
FOLDS = 4


def problem(rows: int, device: str, rounds: int = 1) -> tuple[Learner, Batch]:
    """The paper's network, which never stops early, and a log for it."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, FEATURES), np.float32)
    arm = rng.integers(2, size=rows)
    y = (rng.random(rows) < 0.05 + 0.03 * (x[:, 0] > 0) + 0.04 * arm * (x[:, 1] > 0)).astype(float)
    spec = NetworkSpec(Inputs(x, [False] * FEATURES), Link.of(y), 2, rows, FOLDS)
    settings = IdumSettings(rounds=rounds, patience=rounds)
    data = {"x": x, "arm": arm, "y": y.astype(np.float32), "weight": np.ones(rows, np.float32)}
    data["fold"] = np.arange(rows) % FOLDS
    torch.manual_seed(0)
    learner = Idum(spec, settings)
    return learner, {k: torch.from_numpy(v).to(device) for k, v in data.items()}


def ours(learner: Learner, data: Batch, device: str) -> None:
    fit(learner, {name: column.to(device) for name, column in data.items()})


def mixed_precision(learner: Learner, data: Batch, device: str) -> None:
    with torch.autocast(device, torch.bfloat16, cache_enabled=False):
        ours(learner, data, device)


def data_loader(learner: Learner, data: Batch, device: str) -> None:
    """The same network, batch size and number of steps, with no held-out checks."""
    size, steps = schedule(len(data["x"]), learner.settings)
    workers = min(8, torch.get_num_threads() - 1)
    loader = DataLoader(
        StackDataset(**data),
        size,
        shuffle=True,
        num_workers=workers,
        pin_memory=device == "cuda",
        multiprocessing_context="fork" if workers else None,  # Others import torch for each epoch.
    )
    optimiser = torch.optim.Adam(learner.to(device).parameters(), learner.settings.learning_rate)
    batches = islice(chain.from_iterable(repeat(loader)), steps * learner.settings.rounds)
    for step, batch in enumerate(batches):
        optimiser.zero_grad()
        learner.loss(
            {k: v.to(device, non_blocking=True) for k, v in batch.items()}, step
        ).backward()
        optimiser.step()


def training(rows: int, rounds: int, device: str) -> Iterator[Sequence[str]]:
    def seconds(loop: Callable[..., None], on: str) -> float:
        loop(*problem(2_000, "cpu"), on)  # To load the libraries.
        learner, data = problem(rows, "cpu", rounds)
        started = time.perf_counter()
        loop(learner, data, on)
        getattr(torch, on).synchronize()
        return time.perf_counter() - started

    sides = [("The fit loop", ours, device), ("A DataLoader loop", data_loader, device)]
    if device == "cuda":
        sides += [("The fit loop", ours, "cpu"), ("In bfloat16", mixed_precision, device)]
    times = [seconds(loop, on) for _, loop, on in sides]
    yield ["Loop", "Device", "Time", "Over the first"]
    for (name, _, on), each in zip(sides, times, strict=True):
        yield [name, on, f"{each:.1f} s", f"{each / times[0]:.1f}"]


def scoring(bundle: Path) -> Iterator[Sequence[str]]:
    from idum import load
    from idum.scoring import scorer

    scorer.GPU_FROM_ROWS = 0
    scorers = [load(bundle, device=device).scorer for device in ("cpu", "cuda")]
    yield ["Users", "CPU", "GPU", "Largest difference in uplift"]
    for users in 4 ** np.arange(3, 11):
        x = np.random.default_rng(0).random((users, len(scorers[0].encoder.names)), np.float32)
        times = [min(timeit.repeat(partial(each, x), number=1, repeat=5)) for each in scorers]
        gap = np.abs(scorers[0](x).uplift - scorers[1](x).uplift).max()
        yield [f"{users:,}", *(f"{1e3 * each:.2f} ms" for each in times), f"{gap:.1e}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--bundle", type=Path)
    parser.add_argument("--cpu-only", action="store_true", help="to try the script with no GPU")
    given = parser.parse_args()
    if not (given.cpu_only or torch.cuda.is_available()):
        print("Skipped: torch finds no GPU.")
        sys.exit()
    device = "cpu" if given.cpu_only else "cuda"
    name = device if given.cpu_only else torch.cuda.get_device_name()
    table = scoring(given.bundle) if given.bundle else training(given.rows, given.rounds, device)
    print_table(f"{name}, and {torch.get_num_threads()} CPU threads", table)
