"""Manifests with no training behind them."""

from types import SimpleNamespace

import numpy as np

from idum.metrics.assessment import Assessment
from idum.metrics.doubly_robust import DoublyRobustScores


def _manifest(arms, validation):
    return SimpleNamespace(
        version="v",
        arms=tuple(arms),
        amounts=None,
        largest_amount=None,
        outcome="bought",
        outcome_kind="binary",
        lower_is_better=False,
        validation=validation,
    )


def trusted(arms):
    """Held-out rows bore out this model's predictions exactly."""

    def exactly(effect):
        return dict.fromkeys(("estimate", "low", "high"), effect)

    groups = [
        {"treated": 8, "control": 8, "predicted": effect, "observed": exactly(effect)}
        for effect in (0.25, 0.75)
    ]
    figures = {
        "average_effect": exactly(0.5),
        "mean_predicted": 0.5,
        "curve": [exactly(0.5)],
        "calibration": groups,
    }
    validation = {"verdict": "target", "out_of_fold": True, "arms": dict.fromkeys(arms, figures)}
    return _manifest(arms, validation)


def sized(manifest, amounts, largest=None):
    """The manifest's arms are sizes with these amounts, which may name other sizes too."""
    manifest.amounts = amounts
    manifest.largest_amount = largest or max(amounts[arm] for arm in manifest.arms)
    return manifest


def assessed(arms, effects, predicted, rng, baseline=0.15, basket=None, possible=None, shares=1):
    """`predicted` is judged on a randomised log in which the arms truly have these `effects`.

    Both are [rows, arms], as is `possible`. With a mean `basket`, the outcome is revenue.
    `shares` say how often control and each arm are drawn, against one another.
    """
    rows = np.arange(len(effects))
    possible = np.ones(effects.shape, bool) if possible is None else possible
    chances = np.column_stack([np.ones(len(rows)), possible]) * shares
    chances /= chances.sum(1, keepdims=True)
    arm = (rng.random((len(rows), 1)) > chances.cumsum(1)).sum(1)
    y = 1.0 * (rng.random(len(rows)) < baseline + (arm > 0) * effects[rows, arm - 1])
    if basket:
        y *= basket * rng.lognormal(-0.5, 1, len(rows))
    expected = np.full(chances.shape, y.mean())
    evidence = DoublyRobustScores(arm, y, chances[rows, arm], expected, True, comparable=possible)
    summary = Assessment(evidence, arms, predicted, possible, cross_fitted=True).summary()
    return _manifest(arms, summary)
