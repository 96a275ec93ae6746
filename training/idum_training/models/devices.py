"""Where training runs, and how it is made repeatable."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from idum.errors import IdumError
from idum.settings import Device

THREADED_ROWS = 300_000
"""Below this, batches are so small that a second CPU thread costs more than it gives."""


def choose_device(name: Device) -> torch.device:
    """The GPU where torch finds one, unless the CPU is asked for."""
    if name == "cuda" and not torch.cuda.is_available():
        raise IdumError('The device is "cuda", but torch finds no working GPU. Use --device cpu.')
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


@contextmanager
def seeded(seed: int, device: torch.device, rows: int) -> Iterator[None]:
    """Seed torch, and set its threads for a log of this size. Both are put back afterwards."""
    threads = torch.get_num_threads()
    with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.manual_seed(seed)
        torch.set_num_threads(threads if rows >= THREADED_ROWS else 1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)
