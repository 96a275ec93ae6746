"""Predictions kept on disk, so that a long run can be stopped and taken up again."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Predictions = dict[str, NDArray[np.float64]]


def remembered(
    folder: Path, problem: str, seed: int, contender: str, predict: Callable[[], Predictions]
) -> Predictions:
    path = folder / f"{problem}.{seed}.{contender}.npz"
    if not path.exists():
        started = time.perf_counter()
        predictions = predict()
        folder.mkdir(parents=True, exist_ok=True)
        partial = folder / f"partial.{path.name}"
        np.savez(partial, **predictions)
        partial.rename(path)
        print(f"{path.stem}: {time.perf_counter() - started:.0f} s", file=sys.stderr)
    with np.load(path) as stored:
        return dict(stored)
