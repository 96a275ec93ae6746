"""Predictions kept on disk, so that a long run can be stopped and taken up again."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Predictions = dict[str, NDArray[np.float64]]


def path_of(folder: Path, problem: str, seed: int, contender: str) -> Path:
    return folder / f"{problem}.{seed}.{contender}.npz"


def remembered(
    folder: Path, problem: str, seed: int, contender: str, predict: Callable[[], Predictions]
) -> Predictions:
    path = path_of(folder, problem, seed, contender)
    if not path.exists():
        started = time.process_time()
        predictions = predict()
        folder.mkdir(parents=True, exist_ok=True)
        partial = folder / f"partial.{os.getpid()}.npz"
        np.savez(partial, **predictions)
        partial.rename(path)
        print(f"{path.stem}: {time.process_time() - started:.1f} CPU s", file=sys.stderr)
    with np.load(path) as stored:
        return dict(stored)
