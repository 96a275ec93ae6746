"""Score encoded users with a bundle."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from idum.arrays import Flags, Floats, Matrix
from idum.bundle.arms import amount_of, arm_named, cost_error, scored_arms
from idum.bundle.drift_reference import MOVES
from idum.bundle.files import INPUT, OUTPUTS, Bundle
from idum.bundle.manifest import Manifest
from idum.features.encoder import Encoder
from idum.scoring.runtime import cpu_session, gpu_session
from idum.scoring.size_curve import SizeCurve
from idum.settings import Device

CHUNK_ROWS = 256
"""So few that a chunk's intermediate results stay in the processor's cache."""
LANES = 16
"""Rows past the last whole vector take other instructions, which round differently. So a chunk is
padded, and equal users get equal scores wherever they stand. A lone user has no equal."""
THREADED_CHUNKS = 8
GPU_FROM_ROWS = 4_096
GPU_CHUNK_ROWS = 65_536
DECIMALS = 9


@dataclass(frozen=True)
class Scores:
    """A model's predictions for some users."""

    baseline: Floats
    """[users]: the outcome expected under control."""
    uplift: Floats
    """[users, arms]"""
    ood: Flags
    """[users]: unlike the users that the model was trained on."""
    supported: Flags
    """[users, arms]: users like this one got the arm in the log, so it may be offered."""
    representation: Matrix | None = None
    """[users, axes]: IDUM's masked code, for drift."""
    uncertainty: Floats | None = None
    """[users, arms]: the standard deviation of each uplift's error. Format 1 does not give it."""
    cost: Floats | None = None
    """[users, arms]: the discount that each arm is expected to cost, if the model has learnt that.
    The whole column of an arm whose cost no log recorded is NaN."""

    def learnt_cost(self, arm: int) -> Floats | None:
        """[users], or None if the model has not learnt that arm's cost."""
        if self.cost is None or np.isnan(self.cost[:1, arm]).any():
            return None
        return self.cost[:, arm]

    def __getitem__(self, users: slice) -> Self:
        return replace(self, **{k: v[users] for k, v in vars(self).items() if v is not None})

    def for_arms(self, manifest: Manifest, arms: Iterable[str]) -> Self:
        """From the graph's scores, those of these arms. An untried size is read off the curve."""
        names = tuple(arm if arm in manifest.arms else arm_named(manifest, arm) for arm in arms)
        if names == manifest.arms:
            return self
        errors = self.uncertainty
        cost = self.cost
        if set(names) <= set(manifest.arms):
            columns = [manifest.arms.index(name) for name in names]
            uplift = self.uplift[:, columns]
            supported = self.supported[:, columns]
            errors = None if errors is None else errors[:, columns]
            cost = None if cost is None else cost[:, columns]
        else:
            curve = SizeCurve.for_arms(manifest, names)
            uplift = curve.effects(self.uplift).round(DECIMALS)
            supported = curve.on_both_sides(self.supported)
            errors = None if errors is None else curve.errors(errors)
            cost = None if cost is None else _cost_of_sizes(cost, manifest, names)
        return replace(self, uplift=uplift, supported=supported, uncertainty=errors, cost=cost)

    def costs_by_arm(self, manifest: Manifest, arms: Sequence[str]) -> dict[str, Floats]:
        """For the scores of these arms: the costs of those whose cost was learnt."""
        if self.cost is None:
            return {}
        pairs = zip(arms, self.cost.T, strict=True)
        return {arm: cost for arm, cost in pairs if cost_error(manifest, arm) is not None}

    def table(self, manifest: Manifest) -> pl.DataFrame:
        arms = scored_arms(manifest)
        scores = self.for_arms(manifest, arms)
        uplifts = {f"uplift_{arm}": scores.uplift[:, i] for i, arm in enumerate(arms)}
        costs = {f"cost_{arm}": cost for arm, cost in scores.costs_by_arm(manifest, arms).items()}
        columns = {"baseline": self.baseline, **uplifts, **costs, "ood": self.ood}
        return pl.DataFrame([pl.Series(name, column) for name, column in columns.items()])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        given = [name for name, array in vars(parts[0]).items() if array is not None]
        return cls(**{name: np.concatenate([vars(p)[name] for p in parts]) for name in given})

    @classmethod
    def from_outputs(cls, outputs: Sequence[Matrix]) -> Self:
        """From the graph's outputs, in the order of `OUTPUTS`."""
        baseline, uplift, novelty, support, code, *rest = outputs
        uncertainty = rest[0].astype(np.float64) if rest else None
        cost = _rounded(rest[1]) if len(rest) > 1 else None
        return cls(
            _rounded(baseline), _rounded(uplift), novelty > 1, support >= 1, code, uncertainty, cost
        )


def _cost_of_sizes(fitted: Floats, manifest: Manifest, arms: Sequence[str]) -> Floats:
    """[users, arms], off the curve through the sizes whose cost was learnt."""
    learnt = [arm for arm in manifest.arms if cost_error(manifest, arm) is not None]
    curve = SizeCurve.of(*([amount_of(manifest, arm) for arm in each] for each in (learnt, arms)))
    costs = curve.effects(fitted[:, np.isin(manifest.arms, learnt)]).clip(0).round(DECIMALS)
    return np.where([cost_error(manifest, arm) is None for arm in arms], np.nan, costs)


def encoder_for(manifest: Manifest) -> Encoder:
    relied_on = [channel.name for channel in manifest.drift if channel.dependence >= MOVES]
    return Encoder(manifest.features, relied_on)


class Scorer:
    """Call it with encoded users, [users, features], to get their `Scores`."""

    def __init__(self, bundle: Bundle, device: Device = "cpu", threads: int = 0) -> None:
        """`threads` of 0 is one for each core. They share out a large batch's chunks."""
        self.bundle = bundle
        self.manifest = bundle.manifest
        self.encoder = encoder_for(bundle.manifest)
        self._cpu = cpu_session(bundle.graph)
        self._outputs = OUTPUTS[: len(self._cpu.get_outputs())]
        self._gpu = gpu_session(bundle.graph, device)
        self._threads = threads or pl.thread_pool_size()

    def __call__(self, matrix: Matrix) -> Scores:
        on_gpu = self._gpu is not None and len(matrix) >= GPU_FROM_ROWS
        session: Any = self._gpu if on_gpu else self._cpu
        step = GPU_CHUNK_ROWS if on_gpu else CHUNK_ROWS

        def run(start: int) -> list[Matrix]:
            chunk = matrix[start : start + step]
            if len(matrix) == 1 or (len(chunk) and len(chunk) % LANES == 0):
                return session.run(self._outputs, {INPUT: chunk})
            padded = np.zeros((len(chunk) // LANES * LANES + LANES, chunk.shape[1]), np.float32)
            padded[: len(chunk)] = chunk
            return [output[: len(chunk)] for output in session.run(self._outputs, {INPUT: padded})]

        starts = range(0, len(matrix), step)
        if len(starts) < 2:
            outputs = run(0)
        elif self._threads == 1 or on_gpu or len(starts) < THREADED_CHUNKS:
            outputs = list(map(np.concatenate, zip(*map(run, starts), strict=True)))
        else:
            with ThreadPoolExecutor(self._threads) as pool:
                outputs = list(map(np.concatenate, zip(*pool.map(run, starts), strict=True)))
        return Scores.from_outputs(outputs)


def _rounded(output: Matrix) -> Floats:
    return output.astype(np.float64).round(DECIMALS)
