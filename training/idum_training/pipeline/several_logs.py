"""Fit one model to several experiments: join them, weigh each by its relevance, and fit."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import polars as pl

from idum.arrays import Flags
from idum.bundle.lineage import Period
from idum.errors import listed
from idum.metrics.results import Finding
from idum.tables import find_column
from idum_training.costs.fitting import with_costs
from idum_training.data.environments import read_environments
from idum_training.data.experiment import Experiment
from idum_training.data.finding import new_finding
from idum_training.data.joining import JoinedLog, without_repeats
from idum_training.data.log import Log
from idum_training.data.roles import Roles
from idum_training.pipeline.fitting import Fit, FitOptions
from idum_training.stability.change_points import relevance_of_periods
from idum_training.stability.findings import stability_findings

FADED = 0.5
"""A log with less relevance is said to have faded."""


def fit_several(
    experiments: Sequence[Experiment],
    roles: Roles,
    options: FitOptions,
    required: Collection[str] | None = None,
) -> Fit:
    """`experiments` are oldest first. With `required`, callers need send no other feature."""
    experiments = without_repeats(experiments)
    options.progress("Joining the logs")
    joined = JoinedLog.of(experiments, roles, options.seed)
    log = joined.log
    has_environments = np.array([each.about["environment"].count() > 0 for each in experiments])
    unstable, screened = _screen(list(compress(experiments, has_environments)), roles, options)

    relevance = np.ones(len(experiments))
    if log.environments is not None:
        options.progress("Looking for a change in the effect")
        relevance = relevance_of_periods(
            _without(joined.whole, unstable), _without(log, unstable), options.seed
        )
        log = replace(log, relevance=relevance[log.environments.group])
    if unstable and (kept := _later_seen_stable(log, has_environments, unstable, options)):
        unstable = {name: why for name, why in unstable.items() if name not in kept}
    log = _without(log, unstable)
    if required is not None:
        features = [
            f if find_column(f.name, required) else f.model_copy(update={"optional": True})
            for f in log.features
        ]
        log = replace(log, features=tuple(features))

    prepared = options.prepare(log)
    # A feature whose link differs between logs is no suspect: the effect may have moved.
    fitted = prepared.fit(options.model, replace(options.settings, screen=False), options.target)
    fitted, of_costs = with_costs(fitted)
    periods = [
        Period(name=each.name, rows=len(each.y), weight=round(float(weight), 3))
        for each, weight in zip(experiments, relevance, strict=True)
    ]
    findings = [*prepared.findings, *_relevance_findings(periods), *of_costs]
    if screened is not None:
        findings += stability_findings(screened, unstable, options.settings.screen)
    return Fit(
        prepared,
        replace(fitted, unstable=unstable),
        rows=len(joined.whole.y),
        findings=findings,
        fingerprints=joined.fingerprints(fitted.context.log.features),
        experiments=lambda: experiments,
        periods=periods,
    )


def _screen(
    experiments: Sequence[Experiment], roles: Roles, options: FitOptions
) -> tuple[dict[str, str], Log | None]:
    """The unstable features by the user's own environments, and the log that has those."""
    if not experiments:
        return {}, None
    column = pl.concat(each.about["environment"] for each in experiments)
    if column.n_unique() < 2:
        return {}, None
    log = JoinedLog.of(experiments, roles, options.seed).log
    environments = read_environments(column.alias(roles.environment or "")).take(log.source_row)
    log = replace(log, environments=environments)
    return options.prepare(log).unstable(options.settings) if options.settings.screen else {}, log


def _later_seen_stable(
    log: Log, screened: Flags, unstable: Collection[str], options: FitOptions
) -> list[str]:
    """The dropped features that come back, once the logs that were not `screened` outweigh those
    that were: all, but those whose link differs among these logs too.
    """
    if log.environments is None or log.logged is None or log.relevance is None:
        return []
    later = ~screened[log.environments.group]
    evidence = log.relevance * (1 - log.logged.received) ** 2
    if evidence[later].sum() <= evidence[~later].sum():
        return []
    sent = [each.name for each in log.columns if not np.isnan(each.cells[later]).all()]
    unstable = [name for name in unstable if find_column(name, sent)]
    # With one later log there is nothing to compare, unless the others no longer count at all.
    if (~screened).sum() < 2:
        return list(unstable) if log.relevance[~later].max() < FADED else []
    # An environment too small to test keeps every arm in the log, and is passed over.
    first_of_each_arm = np.unique(log.arm, return_index=True)[1]
    rows = np.union1d(np.flatnonzero(later), first_of_each_arm)
    still = options.prepare(log.take(rows)).unstable(options.settings)
    return [name for name in unstable if not find_column(name, still)]


def _without(log: Log, names: Collection[str]) -> Log:
    """Logs may spell a name in different ways."""
    return log.without([f.name for f in log.features if find_column(f.name, names)])


def _relevance_findings(periods: Sequence[Period]) -> list[Finding]:
    if len(periods) < 2:
        return []
    faded = [period for period in periods if period["weight"] < FADED]
    if not faded:
        least = min(period["weight"] for period in periods)
        message = f"The effect was not seen to move. The least weight of any log is {least:.0%}."
        return [new_finding("steady", message)]
    message = (
        f"The effect has moved since {listed([faded[-1]['name']])}. That log and any before it "
        f"keep {faded[-1]['weight']:.0%} of their weight at most."
    )
    return [new_finding("moved", message)]
