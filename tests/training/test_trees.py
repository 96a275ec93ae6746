import numpy as np

from idum_training import simulate
from idum_training.trees import OutcomeForest


def test_a_wide_log_with_sparse_columns_keeps_its_causes_and_little_noise():
    """With sparse bins, LightGBM 4.7 corrupts its memory on this log and these folds."""
    log = simulate("lazada-like", seed=3).log
    x = log.select("^x.*$").to_numpy(order="c")
    arm, y = (log["coupon"] != "none").to_numpy().astype(int), log["bought"].to_numpy() * 1.0
    fold = np.array([2, 2, 3, 1, 3, 0])[log["week"].to_numpy() - 1]
    used = OutcomeForest.fit(x, [False] * 83, arm, y, fold, 3).forest.gains()[:, :83] > 0
    assert used[:, np.random.default_rng(3).permutation(83)[:2]].all()
    assert used.sum(1).max() < 20
