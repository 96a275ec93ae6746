"""The benchmark's tables, as rows of text with a header first."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy.stats import t as student

from benchmarks.quality import problems
from benchmarks.quality.runs import PEERS, Run, Runs
from idum.metrics.ranking import Ranking, regret
from idum.tables import Table
from idum_training.audit.design import read_design
from idum_training.data import folds
from idum_training.data.log import read_log
from idum_training.data.roles import Roles
from idum_training.models.registry import MODELS

Rows = Iterator[Sequence[str]]
SHIFTING = [world for world in problems.WORLDS if world != "no-effect"]
PEER_NAMES = [peer.split("-")[1].upper() if "causalml" in peer else "Forest" for peer in PEERS]
VARIANT_SEEDS = (1, 2)
"""The tables of variants use fewer seeds: they have many rows."""


def _regret(runs: Sequence[Run], contender: str, users: str) -> float:
    return float(
        np.mean(
            [
                regret(made[contender][users], problem.tests[users]["truth"].to_numpy())
                for problem, made in runs
            ]
        )
    )


def _pehe(runs: Sequence[Run], contender: str) -> float:
    errors = [
        made[contender]["same"] - problem.tests["same"]["truth"].to_numpy()
        for problem, made in runs
    ]
    return float(np.mean([np.sqrt(np.mean(error**2)) for error in errors]))


def worlds(runs: Runs) -> Rows:
    """Regret at the top 30%."""
    every = ["idum", "idum,no-environment", *PEERS]
    yield ["World", "Users", "idum", "Without `--environment`", *PEER_NAMES, "idum / best peer"]
    for world in SHIFTING:
        skipped = (every[1], every[-1]) if world == "lazada-like" and not runs.slow else ()
        contenders = [contender for contender in every if contender not in skipped]
        made = runs(world, contenders)
        for users in ("shifted", "same"):
            regrets = {contender: _regret(made, contender, users) for contender in contenders}
            ratio = regrets["idum"] / min(regrets[peer] for peer in PEERS if peer in regrets)
            cells = [f"{regrets[c]:.3f}" if c in regrets else "not run" for c in every]
            yield [world, users, *cells, f"{ratio:.2f}"]


def verdicts(runs: Runs) -> Rows:
    """What the report concludes."""
    yield ["World", "Verdicts"]
    for world in problems.WORLDS:
        counts = Counter(str(made["idum"]["verdict"]) for _, made in runs(world, ["idum"]))
        yield [world, ", ".join(f"{verdict} {count}" for verdict, count in counts.most_common())]


def experiments(runs: Runs) -> Rows:
    """Qini area on held-out users, in extra outcomes per 1,000."""
    contenders = ["idum", *PEERS]
    scaled = []
    yield ["Set", "idum", *PEER_NAMES, "idum less the best peer (95% interval)"]
    for name in problems.EXPERIMENTS:
        made = runs(name, contenders)
        problem = made[0][0]
        log = read_log(Table(problem.tests["shifted"]), Roles("t", "y"))
        effects = read_design(log, folds.by_user(log, 0), 0).dr_scores.effects[:, 0]
        terms = 1_000 * np.array(
            [[Ranking.by(m[c]["shifted"]).area(effects) for _, m in made] for c in contenders]
        )
        areas = terms.mean((1, 2))
        gap = terms[0] - terms[1 + areas[1:].argmax()]  # [splits, users]
        between_splits = student.ppf(0.975, len(gap) - 1) ** 2 * gap.mean(1).var(ddof=1) / len(gap)
        reach = np.sqrt(between_splits + 1.96**2 * gap.mean(0).var() / gap.shape[1])
        scaled.append(areas / log.y.std())
        yield [name, *(f"{area:.2f}" for area in areas), f"{gap.mean():+.2f} ± {reach:.2f}"]
    yield ["Mean, each over its outcome's spread", *(f"{a:.2f}" for a in np.mean(scaled, 0)), ""]


def pehe(runs: Runs) -> Rows:
    """Root mean squared error of the effect, on held-out rows."""
    yield ["Set", "idum", *PEER_NAMES]
    for name in problems.SEMI_SYNTHETIC:
        made = runs(name, ["idum", *PEERS])
        yield [name, *(f"{_pehe(made, contender):.3f}" for contender in ("idum", *PEERS))]


def _variants(runs: Runs, contenders: Mapping[str, str], names: Sequence[str]) -> Rows:
    """Regret on shifted users; PEHE for a semi-synthetic set."""
    names = [name for name in names if name in problems.WORLDS or runs.data]
    made = {name: runs(name, list(contenders.values()), VARIANT_SEEDS) for name in names}
    yield ["", *names]
    for label, c in contenders.items():
        figures = [
            _regret(m, c, "shifted") if name in problems.WORLDS else _pehe(m, c)
            for name, m in made.items()
        ]
        yield [label, *(f"{figure:.3f}" for figure in figures)]


def _changed(model: str, *changes: str) -> dict[str, str]:
    return {f"`{model}`": model} | {f"`{change}`": f"{model},{change}" for change in changes}


def models(runs: Runs) -> Rows:
    """Every model, with its default settings."""
    return _variants(runs, {f"`{name}`": name for name in MODELS}, ["covariate"])


def ablation(runs: Runs) -> Rows:
    """The default model, without each part."""
    changes = [
        "shapes=false",
        "regression=false",
        "trees=false",
        "steps=false",
        "sparsity=0",
        "quantiles=0",
        "calibrate=false",
        "invariance=false,balance=0",
        "monotonicity=1,shared_mask=false",
    ]
    return _variants(runs, _changed("idum", *changes), ["covariate", "steps", "acic"])


def screening(runs: Runs) -> Rows:
    """The screen, and what may stand in for it."""
    changes = [
        "screen=false",
        "no-environment",
        "no-environment,infer_environments=true",
        "no-environment,global_balance=true",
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
