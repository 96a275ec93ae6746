"""Kuang et al.'s bias-rate experiment: LR, DLR, GBR and DGBR, on the networks that `idum` ships.

Features are binary: stable ones S, which cause Y, and noisy ones V. A row is kept with
probability r if the first V agrees with Y, else 1 - r. Models learn at r = 0.85, and are judged
by RMSE at each r from 0.1 to 0.9. A sharp outcome is all but fixed by S; a noisy one is not.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit

from idum.metrics.ranking import average_and_stability
from idum_training.models.baselines.fitting import fit_dgbr
from idum_training.models.baselines.networks import Dgbr, Gbr
from idum_training.models.devices import seeded
from idum_training.models.fit import fit
from idum_training.models.global_balance import balancing_weights
from idum_training.models.inputs import Inputs
from idum_training.models.learner import NetworkSpec
from idum_training.models.link import Link
from idum_training.models.registry import settings_for

STABLE = 8
NOISY = 12
ROWS = 2_000
TRAINING_RATE = 0.85
RATES = np.arange(1, 10) / 10
STRUCTURES = ("S and V independent", "S causes V", "V causes S")
MODELS = {"LR": "gbr", "DLR": "dgbr", "GBR": "gbr", "DGBR": "dgbr"}
Drawn = tuple[NDArray[np.float32], NDArray[np.float64]]


def draw(structure: str, sharp: bool, rate: float, rng: np.random.Generator) -> Drawn:
    s, v = rng.normal(size=(4 * ROWS, STABLE)), rng.normal(size=(4 * ROWS, NOISY))
    if structure == "S causes V":
        v = 2 * v + (s + np.roll(s, 1, 1))[:, np.arange(NOISY) % STABLE]
    elif structure == "V causes S":
        s = 2 * s + (v + np.roll(v, 1, 1))[:, :STABLE]
    s, v = s > 0, v > 0
    signal = s[:, :4] @ [3.0, -6.0, 4.5, -3.0] + (s[:, 4:] & np.roll(s[:, 4:], 1, 1)) @ [
        4,
        -3,
        5,
        -3,
    ]
    y = expit(10 * signal + 2.5 if sharp else signal) + rng.normal(0, 0.2, len(s)) >= 0.5
    kept = np.flatnonzero(rng.random(len(y)) < np.where(v[:, 0] == y, rate, 1 - rate))[:ROWS]
    return np.hstack([s, v])[kept].astype(np.float32), y[kept].astype(np.float64)


def errors(structure: str, sharp: bool, model: str, seed: int) -> tuple[float, float]:
    rng = np.random.default_rng(seed)
    name = MODELS[model]
    x, y = draw(structure, sharp, TRAINING_RATE, rng)
    settings = settings_for(name)
    spec = NetworkSpec(Inputs(x, [False] * x.shape[1]), Link.of(y), 1, len(y), 4)
    with seeded(seed, torch.device("cpu"), len(y)):
        columns = spec.inputs.of(x)
        rows = torch.arange(len(y))
        data = {
            "x": columns,
            "y": torch.tensor(y).float(),
            "arm": 0 * rows,
            "fold": rows % 4,
            "weight": torch.ones(len(y)),
        }
        if model == "GBR":
            data["weight"] = balancing_weights(columns, settings.decorrelation)
        network = (
            fit_dgbr(spec, settings, data)
            if model == "DGBR"
            else fit((Dgbr if name == "dgbr" else Gbr)(spec, settings), data)
        )
    tests = (draw(structure, sharp, rate, rng) for rate in RATES)
    misses = [network(spec.inputs.of(x)).mean(0)[:, 0].numpy() - y for x, y in tests]
    return average_and_stability(np.array([np.sqrt(np.mean(miss**2)) for miss in misses]))


def bias_rate(_: object) -> Iterator[Sequence[str]]:
    """Average error / stability error."""
    yield ["Outcome", "Structure", *MODELS]
    for sharp, structure in product((False, True), STRUCTURES):
        means = [
            np.mean([errors(structure, sharp, model, seed) for seed in range(1, 6)], 0)
            for model in MODELS
        ]
        yield [
            "sharp" if sharp else "noisy",
            structure,
            *(f"{average:.3f} / {stability:.3f}" for average, stability in means),
        ]
