"""What the fitted models learn."""

import numpy as np
import polars as pl
import pytest
import torch

from idum.tables import Table
from idum_training import simulate, train
from idum_training.export.onnx_graph import export
from idum_training.models.registry import MODELS, settings_for
from tests.support.logs import QUICK, experiment, fitted, prepare, shop_users


@pytest.fixture(scope="module")
def prepared():
    return prepare(experiment(4_000))


def scores(result, frame):
    x = torch.tensor(
        frame.select(f.name for f in result.context.log.features).to_numpy(), dtype=torch.float32
    )
    return [output.numpy() for output in result.served(x)]


def test_the_default_model_finds_the_true_uplift_of_each_arm(model):
    later = simulate("shop", 5_000, draw=1)
    predicted = model.score(later.log)
    for name in ("baseline", "uplift_c5", "uplift_c10"):
        assert predicted[name].mean() == pytest.approx(later.truth[name].mean(), abs=0.015)
        assert np.corrcoef(predicted[name], later.truth[name])[0, 1] > 0.8
    assert model.manifest.validation["verdict"] == "target"
    assert next(iter(model.manifest.validation["importance"])) in ("recency", "channel")


@pytest.mark.parametrize("name", [name for name in MODELS if name != "idum"])
def test_every_model_finds_who_responds_and_exports(prepared, name):
    users = experiment(1_000, seed=1)
    result = prepared.fit(name, settings_for(name, QUICK), Table(users))
    uplift = scores(result, users)[1][:, 0]
    responds = users["a"].to_numpy() > 0
    assert uplift[responds].mean() - uplift[~responds].mean() > 0.12
    assert uplift.mean() == pytest.approx(0.15, abs=0.04)
    export(result.served, result.context.log.x)


def test_an_effect_that_jumps_is_drawn_sharply():
    near = pl.DataFrame({"a": [-1.0, -0.15, 0.15, 1.0], "b": 0.5})
    uplift = scores(fitted(experiment(8_000)), near)[1][:, 0]
    np.testing.assert_allclose(uplift, [0, 0, 0.3, 0.3], atol=0.06)


def test_the_same_seed_gives_the_same_model_and_leaves_global_state_alone():
    frame = experiment(500)
    state = torch.get_rng_state()
    first, second = (scores(fitted(frame), frame)[1] for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("offset", [0, -30])
def test_amounts_are_fitted_as_amounts(offset):
    frame = experiment(6_000)
    frame = frame.with_columns(
        y=pl.col("y") * np.random.default_rng(0).choice([12.5, 80], len(frame)) + offset
    )
    baseline, uplift, *_ = scores(fitted(frame), frame)
    assert baseline.mean() == pytest.approx(0.25 * 46.25 + offset, abs=1.5)
    assert uplift[frame["a"] > 0.5].mean() == pytest.approx(0.3 * 46.25, abs=3.5)


@pytest.mark.parametrize("name", ["idum", "idum-paper"])
def test_a_trend_in_both_coupons_and_sales_is_not_uplift(name):
    rng = np.random.default_rng(0)
    week = rng.integers(6, size=12_000)
    frame = experiment(12_000).with_columns(
        week=week,
        t=rng.random(12_000) < 0.1 + 0.15 * week,
        y=rng.random(12_000) < 0.1 + 0.08 * week,
    )
    assert frame.filter("t")["y"].mean() - frame.filter(~pl.col("t"))["y"].mean() > 0.12
    result = fitted(frame, name, environment="week")
    assert abs(scores(result, frame)[1].mean()) < 0.025
    assert result.assessment.summary()["verdict"] == "no_effect"


def test_an_arm_is_not_offered_to_users_unlike_any_who_got_it(tmp_path):
    rng = np.random.default_rng(0)
    frame = experiment(6_000)
    tier = rng.choice(["gold", "silver", "bronze"], len(frame))
    large = (tier == "gold") & (rng.random(len(frame)) < 0.4)
    frame = frame.with_columns(
        tier=tier,
        t=np.where(large, 2, frame["t"]),
        y=np.where(large, rng.random(len(frame)) < 0.9, frame["y"]),
    )
    trained = train(frame, treatment="t", control=0, outcome="y", store=tmp_path, settings=QUICK)
    offered = (
        trained.assign(frame, offers={"2": 1}, top_k=len(frame))
        .assignments["offer"]
        .is_not_null()
        .to_numpy()
    )
    assert offered[tier == "gold"].mean() > 0.98
    assert not offered[tier != "gold"].any()


def test_about_one_user_in_a_hundred_is_out_of_distribution(model):
    users = shop_users(20_000)
    assert 0.005 < model.score(users)["ood"].mean() < 0.016
    assert model.score(users.with_columns(pl.col("basket") * 100))["ood"].mean() > 0.99


def test_an_impossible_pair_of_ordinary_values_is_out_of_distribution():
    frame = experiment(3_000).with_columns(c=pl.col("a") + 0.1 * pl.col("b").reverse())
    novelty = scores(
        fitted(frame, "tarnet"), pl.DataFrame({"a": [1.0, 1.0], "b": 0.0, "c": [1.0, -1.0]})
    )[2]
    assert novelty[0] < 1 < novelty[1]


def test_uncertainty_is_about_as_large_as_the_errors_and_falls_with_more_rows():
    users = experiment(2_000, seed=1)
    truth = 0.3 * (users["a"].to_numpy() > 0)
    stated = []
    for rows in (600, 9_000):
        _, uplift, *_, uncertainty = scores(fitted(experiment(rows)), users)
        assert 0.3 < np.linalg.norm(uplift[:, 0] - truth) / np.linalg.norm(uncertainty) < 2
        stated.append(uncertainty.mean())
    assert stated[1] < stated[0] / 2
