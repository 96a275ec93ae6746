"""The tables on drawn effects: a row or a column for each family."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy.stats import gmean

from benchmarks.quality.cells import Rows, cell
from benchmarks.quality.drawn import development as developed_on
from benchmarks.quality.drawn import unopened as held_back
from benchmarks.quality.drawn.family import Family
from benchmarks.quality.figures import peer_means
from benchmarks.quality.peers import PEERS, headings
from benchmarks.quality.runs import Run, Runs
from idum.arrays import Floats
from idum.metrics.ranking import regret

ABLATIONS = (
    "trees=false",
    "invariance=false,balance=0",
    "monotonicity=1,shared_mask=false",
)
"""Changes to the default model's settings, each of which takes a part out."""


def _draws(
    runs: Runs, families: Mapping[str, Family], contenders: Sequence[str]
) -> Iterator[tuple[str, list[Run]]]:
    """Each family's title and runs. `--quick` takes one draw of each, and varies which."""
    for index, (name, family) in enumerate(families.items()):
        seeds = [1 + index % len(family.recipes)] if runs.quick else []
        yield family.effect.__name__, runs(name, contenders, seeds)


def _regrets(draws: Sequence[Run], contenders: Sequence[str]) -> Floats:
    """[contenders, draws], with NaN where one was not run."""
    regrets = np.full((len(contenders), len(draws)), np.nan)
    for column, (problem, made) in enumerate(draws):
        [(users, test)] = problem.tests.items()
        for contender, predictions in made.items():
            figure = regret(predictions[users], test["truth"].to_numpy())
            regrets[contenders.index(contender), column] = figure
    return regrets


def _against_peers(runs: Runs, families: Mapping[str, Family]) -> Rows:
    contenders = ["idum", *PEERS]
    yield ["Family", "idum", *headings(PEERS), "idum / best peer"]
    table = []
    for title, draws in _draws(runs, families, contenders):
        regrets = _regrets(draws, contenders)
        ours = regrets[0].mean()
        peers = peer_means(regrets[1:])
        ratio = ours / np.fmin.reduce(peers)
        table.append([ours, *peers, ratio])
        ran = np.isfinite(regrets[1:]).sum(1) * np.isfinite(peers)
        notes = [f" ({count} of {len(draws)})" if 0 < count < len(draws) else "" for count in ran]
        cells = [cell(mean) + note for mean, note in zip(peers, notes, strict=True)]
        yield [title, cell(ours), *cells, cell(ratio, ".2f")]
    *means, ratio = gmean(table)
    yield ["Geometric mean", *(cell(mean, missing="") for mean in means), cell(ratio, ".2f")]


def development(runs: Runs) -> Rows:
    """Mean regret at the top 30%, on the families that the model was developed on.

    A peer marked "(2 of 3)" ran on two draws, and has the best full peer's figure for the third.
    """
    return _against_peers(runs, developed_on.FAMILIES)


def unopened(runs: Runs) -> Rows:
    """Mean regret at the top 30%, on the families that were held back from development.

    A peer marked "(3 of 4)" ran on three draws, and has the best full peer's figure for the fourth.
    """
    return _against_peers(runs, held_back.FAMILIES)


def _calibration(run: Run) -> tuple[float, float]:
    """The share of true effects inside the interval, and the errors' size over the stated one."""
    problem, made = run
    if "idum" not in made:
        return np.nan, np.nan
    [(users, test)] = problem.tests.items()
    error = np.abs(made["idum"][users] - test["truth"].to_numpy())
    stated = made["idum"][f"{users} uncertainty"]
    return np.mean(error <= 1.96 * stated), np.linalg.norm(error) / np.linalg.norm(stated)


def _uncertainty(runs: Runs, families: Mapping[str, Family]) -> Rows:
    def row(title: str, figures: Sequence[tuple[float, float]]) -> list[str]:
        covered, understated = np.transpose(figures)
        shares = (cell(share, ".0%") for share in (covered.mean(), covered.min()))
        return [title, *shares, cell(gmean(understated), ".2f")]

    yield ["Family", "Intervals that hold the truth", "In the worst draw", "Error / uncertainty"]
    every = []
    for title, draws in _draws(runs, families, ["idum"]):
        figures = [_calibration(draw) for draw in draws]
        every += figures
        yield row(title, figures)
    yield row("All", every)


def uncertainty(runs: Runs) -> Rows:
    """How often a user's true uplift is within 1.96 `uncertainty` of the prediction."""
    return _uncertainty(runs, developed_on.FAMILIES)


def unopened_uncertainty(runs: Runs) -> Rows:
    """As `uncertainty`, on the families that were held back."""
    return _uncertainty(runs, held_back.FAMILIES)


def ablation(runs: Runs) -> Rows:
    """Mean regret of the default model without each part, on the development families."""
    contenders = ["idum", *(f"idum,{change}" for change in ABLATIONS)]
    means = {
        title: _regrets(draws, contenders).mean(1)
        for title, draws in _draws(runs, developed_on.FAMILIES, contenders)
    }
    table = np.column_stack(list(means.values()))
    yield ["", *means, "Over the default's (geometric mean)"]
    for label, regrets in zip(("idum", *ABLATIONS), table, strict=True):
        yield [f"`{label}`", *map(cell, regrets), cell(gmean(regrets / table[0]), ".2f")]
