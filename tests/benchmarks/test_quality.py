"""The quality benchmark's drawn problems are what they claim, and its figures add up."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from benchmarks.quality.drawn import development
from benchmarks.quality.drawn.family import Design, Family, Recipe
from benchmarks.quality.figures import peer_means, profit_share, up_and_down
from benchmarks.quality.problem import Problem


def customers(_: Path) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.lognormal(size=(3_000, 6)), [f"x{j}" for j in range(6)])
    return table.with_columns(region=rng.choice(["north", "south", "west"], len(table)))


def draw(name: str, design: Design, rows: int = 20_000) -> Problem:
    recipe = Recipe(customers, rows, 0.2, design)
    return Family(development.FAMILIES[name].effect, [recipe]).draw(1, Path())


@pytest.mark.parametrize("name", development.FAMILIES)
@pytest.mark.parametrize("design", [Design.PLAIN, Design.LOGIT])
def test_a_randomised_log_shows_the_true_uplift_in_each_half(name: str, design: Design) -> None:
    log = draw(name, design).train
    for _, half in log.group_by(pl.col("truth") > pl.col("truth").mean()):
        treated, control = (half.filter(t=arm)["y"] for arm in (1, 0))
        error = np.sqrt(treated.var() / len(treated) + control.var() / len(control))
        assert treated.mean() - control.mean() == pytest.approx(half["truth"].mean(), abs=4 * error)


def test_no_test_user_is_in_the_log_and_no_model_sees_the_truth() -> None:
    problem = draw("trees", Design.TARGETED | Design.SHIFTED)
    assert set(problem.train["x0"]).isdisjoint(problem.tests["shifted"]["x0"])
    assert problem.features == customers(Path()).columns


def test_a_problem_is_the_same_each_time_it_is_drawn() -> None:
    first, second = (draw("categories", Design.TARGETED, 500) for _ in range(2))
    assert first.train.equals(second.train)


def test_a_peer_that_missed_a_draw_takes_the_best_full_peers_figure_for_it() -> None:
    regrets = np.array([[0.2, 0.4], [0.6, 0.2], [0.1, np.nan], [np.nan, np.nan]])
    np.testing.assert_allclose(peer_means(regrets), [0.3, 0.4, 0.25, np.nan])


def test_a_chosen_size_earns_its_true_profit_and_an_offer_may_be_withheld() -> None:
    truth = np.array([[0.3, 0.6], [0.0, 0.1]])
    costs = np.array([1.0, 2.0])
    assert profit_share(truth, truth, 10, costs) == 1
    assert profit_share(np.full((2, 2), 0.5), truth, 10, costs) == pytest.approx((2 - 1) / 4)


def test_only_a_curve_that_turns_goes_up_and_down() -> None:
    curves = np.array([[0.1, 0.2, 0.3], [0.3, 0.2, 0.1], [0.1, 0.3, 0.2], [0.1, 0.2, 0.1999]])
    assert up_and_down(curves) == 0.25
