"""Compare a model with the current one, on rows that neither learnt from.

Each is judged by the R-loss of the uplift that it would be spent on, after calibration. The
difference estimates that of their mean squared errors, and most where the rows measure the effect
best. Unlike a difference in policy value, it is not drowned by rows that had a small chance.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from idum.allocation.calibration import calibrations
from idum.arrays import Flags, Floats
from idum.bundle.arms import find_arm
from idum.bundle.lineage import HeadToHead
from idum.bundle.manifest import Manifest
from idum.errors import IdumError
from idum.metrics.doubly_robust import DoublyRobustScores
from idum.model import Model
from idum.scoring.size_curve import SizeCurve
from idum.tables import values
from idum.tables.campaign_logs import DEFAULT_NAMES
from idum_training.data.experiment import Experiment, restricted
from idum_training.evaluation.learnt_rows import Memory
from idum_training.nuisance.r_loss import r_errors

FEWEST_ROWS = 100


@dataclass(frozen=True)
class Predictions:
    """A model's scores for some experiments' rows, one experiment after another."""

    unseen: Flags
    """[rows]: it did not learn from the row, and could score it. Other rows' scores are 0."""
    baseline: Floats
    uplift: Floats
    """[rows, the model's arms]"""

    @classmethod
    def of(cls, model: Model, experiments: Sequence[Experiment]) -> Self:
        memory = Memory(model)
        parts = [cls._of_one(model, memory, experiment) for experiment in experiments]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @staticmethod
    def _of_one(model: Model, memory: Memory, log: Experiment) -> tuple[Flags, Floats, Floats]:
        rows = len(log.y)
        nothing = np.zeros(rows, bool), np.zeros(rows), np.zeros((rows, len(model.manifest.arms)))
        seen = memory.recorded(log)
        if seen.all():
            return nothing
        try:
            x = model.scorer.encoder.frame(log.frame)
        except IdumError:  # The log lacks a feature that the model needs.
            return nothing
        scores = model.scorer(x)
        return ~(seen | memory.copied(x, log.arms, log.y)), scores.baseline, scores.uplift


def same_outcome(one: str, other: str) -> bool:
    """By name. A model that began with no log has only a stand-in for a name, which fits any."""
    return DEFAULT_NAMES["outcome"] in (one, other) or values.name_key(one) == values.name_key(
        other
    )


def comparable(new: Manifest, current: Manifest) -> bool:
    return same_outcome(new.outcome, current.outcome) and (
        (new.outcome_kind, new.lower_is_better) == (current.outcome_kind, current.lower_is_better)
    )


def head_to_head(
    evidence: DoublyRobustScores,
    arms: Sequence[str],
    among: Flags,
    new: tuple[Manifest, Floats],
    current: tuple[Manifest, Floats],
) -> HeadToHead | None:
    """Each model comes with its uplift [rows, its own arms]. `arms` are those of the `evidence`.

    Only arms that both know are compared. None if too few of the rows `among` tell anything.
    """
    assert evidence.propensity is not None
    shared = [all(find_arm(model, arm) for model, _ in (new, current)) for arm in arms]
    open_to = np.column_stack([np.ones(len(among), bool), evidence.possible & shared])
    chances = restricted(evidence.propensity, open_to & (evidence.propensity > 0), evidence.arm)
    treatment_residual = (np.eye(chances.shape[1])[evidence.arm] - chances)[:, 1:]
    information = (treatment_residual**2).sum(1)
    among = among & (information > 0)
    treated = np.count_nonzero(evidence.arm[among])
    if among.sum() < FEWEST_ROWS or treated in (0, among.sum()):
        return None
    outcome_residual = evidence.y - (chances * evidence.expected).sum(1)
    new_errors, current_errors = (
        r_errors(outcome_residual, treatment_residual, _believed(*model, arms)) ** 2
        for model in (new, current)
    )
    weights = np.ones(len(among)) if evidence.relevance is None else evidence.relevance + 1e-9
    gain = (current_errors - new_errors) / np.average(information[among], weights=weights[among])
    improvement = evidence.mean_of(gain[among], among, weights).interval()
    if improvement is None:
        return None
    return {"against": current[0].version, "rows": int(among.sum()), "improvement": improvement}


def _believed(manifest: Manifest, uplift: Floats, arms: Sequence[str]) -> Floats:
    """[rows, arms]: the calibrated uplift, or 0 for an arm that the model lacks."""
    believed = np.zeros((len(uplift), len(arms)))
    for column, arm in zip(believed.T, arms, strict=True):
        if name := find_arm(manifest, arm):
            (calibration,) = calibrations(manifest, [name])
            if name in manifest.arms:
                predicted = uplift[:, manifest.arms.index(name)]
            else:
                predicted = SizeCurve.for_arms(manifest, [name]).effects(uplift)[:, 0]
            column[:] = calibration.shrunk(predicted)
    return believed
