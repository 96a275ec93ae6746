import numpy as np
import pytest

from idum_training import simulate
from idum_training.data import rows
from idum_training.nuisance.trees import OutcomeForest, cross_fit, min_feature_gain


def test_a_wide_log_with_sparse_columns_keeps_its_causes_and_little_noise():
    """With sparse bins, LightGBM 4.7 corrupts its memory on this log and these folds."""
    log = simulate("lazada-like", seed=3).log
    x = log.select("^x.*$").to_numpy(order="c")
    arm = (log["coupon"] != "none").to_numpy().astype(int)
    y = log["bought"].to_numpy() * 1.0
    fold = np.array([2, 2, 3, 1, 3, 0])[log["week"].to_numpy() - 1]
    used = OutcomeForest.fit(x, [False] * 83, arm, y, fold, 3).forest.gains()[:, :83] > 0
    assert used[:, np.random.default_rng(3).permutation(83)[:2]].all()
    assert used.sum(1).max() < 20


def test_trees_on_a_sample_of_a_large_log_keep_its_rare_outcomes_and_stay_calibrated(monkeypatch):
    monkeypatch.setattr(rows, "MOST_ROWS", 8_000)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60_000, 8)).astype(np.float32)
    chance = np.where(x[:, 0] > 1, 0.1, 0.01)
    y = (rng.random(len(x)) < chance).astype(float)
    fold = np.arange(len(x)) % 4
    taken, _ = rows.importance_sample(y - y.mean(), 0)
    assert (y[taken].sum(), len(taken)) == (y.sum(), pytest.approx(8_000, rel=0.05))
    forest = cross_fit(x, y, fold, objective="binary", min_feature_gain=min_feature_gain(8))
    assert np.abs(forest.out_of_fold(x, fold) - chance).mean() < 0.004
    assert sum(map(len, forest.columns)) <= 8
