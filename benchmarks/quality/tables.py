"""The tables on the simulated worlds and the public data sets."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.stats import t as student

from benchmarks.quality import problems
from benchmarks.quality.cells import NOT_RUN, Rows, cell
from benchmarks.quality.peers import PEERS, headings
from benchmarks.quality.runs import Run, Runs
from idum.arrays import Floats
from idum.metrics.ranking import Ranking, regret
from idum.tables import Table
from idum_training.audit.design import read_design
from idum_training.data import folds
from idum_training.data.log import read_log
from idum_training.data.roles import Roles
from idum_training.models.registry import MODELS

SHIFTING = [world for world in problems.WORLDS if world != "no-effect"]
WORLD_PEERS = [peer for peer in PEERS if peer.startswith(("causalml", "econml"))]
VARIANT_SEEDS = (1, 2)
"""The tables of variants use fewer seeds: they have many rows."""


def _ran(runs: Sequence[Run], contender: str) -> bool:
    return all(contender in made for _, made in runs)


def _regret(runs: Sequence[Run], contender: str, users: str) -> float:
    if not _ran(runs, contender):
        return np.nan
    return float(
        np.mean(
            [
                regret(made[contender][users], problem.tests[users]["truth"].to_numpy())
                for problem, made in runs
            ]
        )
    )


def _pehe(runs: Sequence[Run], contender: str) -> float:
    if not _ran(runs, contender):
        return np.nan
    errors = [
        made[contender]["same"] - problem.tests["same"]["truth"].to_numpy()
        for problem, made in runs
    ]
    return float(np.mean([np.sqrt(np.mean(error**2)) for error in errors]))


def worlds(runs: Runs) -> Rows:
    """Regret at the top 30%."""
    every = ["idum", "idum,no-environment", *WORLD_PEERS]
    peers = headings(WORLD_PEERS)
    yield ["World", "Users", "idum", "Without `--environment`", *peers, "idum / best peer"]
    for world in SHIFTING:
        skipped = every[1] if world == "lazada-like" and not runs.slow else None
        made = runs(world, [contender for contender in every if contender != skipped])
        for users in ("shifted", "same"):
            regrets = [_regret(made, contender, users) for contender in every]
            ratio = regrets[0] / np.fmin.reduce(regrets[2:])
            yield [world, users, *map(cell, regrets), cell(ratio, ".2f")]


def verdicts(runs: Runs) -> Rows:
    """What the report concludes."""
    yield ["World", "Verdicts"]
    for world in problems.WORLDS:
        counts = Counter(
            str(made["idum"]["verdict"]) if made else NOT_RUN for _, made in runs(world, ["idum"])
        )
        yield [world, ", ".join(f"{verdict} {count}" for verdict, count in counts.most_common())]


def _qini_terms(runs: Sequence[Run], contender: str, effects: Floats) -> Floats:
    """[splits, users]: their mean is the Qini area, in extra outcomes per 1,000."""
    if not _ran(runs, contender):
        return np.full((len(runs), len(effects)), np.nan)
    rankings = [Ranking.by(made[contender]["shifted"]) for _, made in runs]
    return 1_000 * np.array([ranking.area(effects) for ranking in rankings])


def _lead(gap: Floats) -> str:
    """The mean of [splits, users], with an interval that allows for the sampling of both."""
    between_splits = student.ppf(0.975, len(gap) - 1) ** 2 * gap.mean(1).var(ddof=1) / len(gap)
    reach = np.sqrt(between_splits + 1.96**2 * gap.mean(0).var() / gap.shape[1])
    return NOT_RUN if np.isnan(reach) else f"{gap.mean():+.2f} ± {reach:.2f}"


def experiments(runs: Runs) -> Rows:
    """Qini area on held-out users, in extra outcomes per 1,000."""
    contenders = ["idum", *PEERS]
    scaled = []
    yield ["Set", "idum", *headings(PEERS), "idum less the best peer (95% interval)"]
    for name in problems.EXPERIMENTS:
        made = runs(name, contenders)
        problem = made[0][0]
        log = read_log(Table(problem.tests["shifted"]), Roles("t", "y"))
        effects = read_design(log, folds.by_user(log, 0), 0).dr_scores.effects[:, 0]
        terms = np.array([_qini_terms(made, contender, effects) for contender in contenders])
        areas = terms.mean((1, 2))
        best_peer = 1 + np.nan_to_num(areas[1:], nan=-np.inf).argmax()
        scaled.append(areas / log.y.std())
        yield [name, *(cell(area, ".2f") for area in areas), _lead(terms[0] - terms[best_peer])]
    means = (cell(mean, ".2f", missing="") for mean in np.mean(scaled, 0))
    yield ["Mean, each over its outcome's spread", *means, ""]


def pehe(runs: Runs) -> Rows:
    """Root mean squared error of the effect, on held-out rows."""
    yield ["Set", "idum", *headings(PEERS)]
    for name in problems.SEMI_SYNTHETIC:
        made = runs(name, ["idum", *PEERS])
        yield [name, *(cell(_pehe(made, contender)) for contender in ("idum", *PEERS))]


def _variants(runs: Runs, contenders: Mapping[str, str], names: Sequence[str]) -> Rows:
    """Regret on the shifted users of the named worlds."""
    made = [runs(name, list(contenders.values()), VARIANT_SEEDS) for name in names]
    yield ["", *names]
    for label, contender in contenders.items():
        yield [label, *(cell(_regret(world, contender, "shifted")) for world in made)]


def _changed(model: str, *changes: str) -> dict[str, str]:
    return {f"`{model}`": model} | {f"`{change}`": f"{model},{change}" for change in changes}


def models(runs: Runs) -> Rows:
    """Every model, with its default settings."""
    return _variants(runs, {f"`{name}`": name for name in MODELS}, ["covariate"])


def screening(runs: Runs) -> Rows:
    """The screen, and what may stand in for it."""
    changes = [
        "screen=false",
        "no-environment",
    ]
    return _variants(runs, _changed("idum", *changes), ["proxy", "spurious"])


def paper(runs: Runs) -> Rows:
    """The paper's ablations, its unclear points, and its sensitivity to each weight."""
    ablations = ["invariance=false", "mask=false", "balance=0"]
    unclear = ["monotonicity_sign=printed", "served_mask=top-k", "discrepancy=wasserstein"]
    weights = [
        "balance=0.1",
        "monotonicity=0.01",
        "shared_mask=true",
        "separability=0.1",
        "kl=0.001",
        "keep=0.3",
        "temperature=2",
    ]
    return _variants(runs, _changed("idum-paper", *ablations, *unclear, *weights), ["covariate"])
