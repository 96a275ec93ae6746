"""Join several experiments into one log, with every row's chance of every arm."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from idum.arrays import Floats, Integers, Matrix
from idum.errors import IdumError, TooLittleData, listed, quoted
from idum.features.encoder import Encoder
from idum.features.schema import Feature
from idum.metrics.results import Finding
from idum.tables import values
from idum_training.data.amounts import FEWEST_ROWS
from idum_training.data.arms import Arms, read_arms, size_findings
from idum_training.data.environments import Environments
from idum_training.data.experiment import Experiment
from idum_training.data.finding import new_finding
from idum_training.data.fingerprints import Fingerprints
from idum_training.data.joined_features import JoinedFeatures
from idum_training.data.log import Log
from idum_training.data.logged_chances import LoggedChances
from idum_training.data.roles import Roles
from idum_training.data.thinning import thinned

NO_UNIT = -1


@dataclass(frozen=True)
class JoinedLog:
    """The log's `source_row` counts through the experiments' rows, one after another."""

    log: Log
    """Thinned. Every row has the relevance 1."""
    whole: Log
    """Before thinning, and in the experiments' order."""
    experiments: Sequence[Experiment]
    x: Matrix
    """Of every row of the experiments."""

    @classmethod
    def of(cls, experiments: Sequence[Experiment], roles: Roles, seed: int) -> Self:
        """`roles.control` names control, whatever each experiment calls it."""
        columns = JoinedFeatures.of(experiments)
        joined = _JoinedArms.of(experiments, roles)
        rows = np.flatnonzero(joined.arms.received >= 0)
        y = np.concatenate([each.y for each in experiments])
        if np.ptp(y[rows]) == 0:
            raise TooLittleData(f"The outcome is {y[rows][0]:g} in every row: nothing to learn.")
        period = np.repeat(np.arange(len(experiments)), [len(each.y) for each in experiments])
        names = tuple(each.name for each in experiments)
        whole = Log(
            roles=roles,
            features=tuple(columns.features),
            x=Encoder(columns.features).frame(columns.frame),
            arms=joined.arms,
            y=y,
            source_row=np.arange(len(y)),
            unit=_units(pl.concat(each.about for each in experiments)),
            environments=Environments(names, period, period.astype(np.float32), ordered=True)
            if len(names) > 1
            else None,
            logged=joined.logged,
            relevance=np.ones(len(y)),
            joined=True,
            cost=_costs(experiments),
        )
        x = whole.x
        whole = whole if len(rows) == len(y) else whole.take(rows)
        log = thinned(whole.shuffled(), seed)
        findings = [finding for each in experiments for finding in each.said()]
        findings += [*columns.findings, *joined.findings]
        if len(log.y) < len(rows):
            message = (
                f"Users who had little chance of any offer say little of its effect, so a sample "
                f"stands for them: {len(log.y):,} of the {len(rows):,} rows are fitted."
            )
            findings.append(new_finding("thinned", message))
        return cls(replace(_numbered(log), findings=findings), _numbered(whole), experiments, x)

    def fingerprints(self, features: Sequence[Feature]) -> list[Fingerprints]:
        """Of each experiment, for a model that reads these of the log's features."""
        names = [feature.name for feature in self.log.features]
        columns = [names.index(feature.name) for feature in features]
        ends = np.cumsum([len(each.y) for each in self.experiments])
        return [
            Fingerprints.of_rows(features, x[:, columns], each.arms, each.y)
            for each, x in zip(self.experiments, np.split(self.x, ends[:-1]), strict=True)
        ]


def without_repeats(experiments: Sequence[Experiment]) -> list[Experiment]:
    """A decision that is in two exports of one campaign counts once, as the later has it."""
    kept = []
    later = pl.DataFrame(schema={"user": pl.String, "decided": pl.Int64})
    for experiment in reversed(experiments):
        keys = experiment.about.select("user", "decided")
        repeats = keys.with_row_index().join(later, ["user", "decided"], "semi")["index"]
        kept.append(experiment.filter(~np.isin(np.arange(len(keys)), repeats.to_numpy())))
        later = pl.concat([later, keys.drop_nulls()])
    return [experiment for experiment in reversed(kept) if len(experiment.y)]


@dataclass(frozen=True)
class _JoinedArms:
    """A row of an arm too rare to learn has received -1. The other rows' chances allow for it."""

    arms: Arms
    logged: LoggedChances
    findings: list[Finding]

    @classmethod
    def of(cls, experiments: Sequence[Experiment], roles: Roles) -> Self:
        control = values.label(roles.control) or ""
        labels = [np.array([control, *each.arms.names]) for each in experiments]
        sizes: Counter[str] = Counter()
        for names, each in zip(labels, experiments, strict=True):
            if values.loosely(control) in map(values.loosely, each.arms.names):
                raise IdumError(f"{quoted(control)} is control, but an arm in {quoted(each.name)}.")
            telling = each.arms.received[(each.chances[:, 0] > 0) & (each.chances[:, 0] < 1)]
            for name, size in zip(names, np.bincount(telling).tolist(), strict=False):
                sizes[values.loosely(name)] += size
        rare = sorted(
            {
                name
                for names in labels
                for name in names
                if sizes[values.loosely(name)] < FEWEST_ROWS
            }
        )
        if control in rare or set(np.concatenate(labels)) <= {control, *rare}:
            raise TooLittleData(f"Control and an offer each need {FEWEST_ROWS} rows, drawn by lot.")
        got = pl.concat(
            pl.Series(roles.treatment, names).gather(each.arms.received)
            for names, each in zip(labels, experiments, strict=True)
        )
        usable = ~got.is_in(rare)
        arms = read_arms(got.filter(usable), roles)
        received = np.full(len(got), -1)
        received[usable.to_numpy()] = arms.received
        pairs = pl.DataFrame({"label": got, "arm": received}).filter(usable).unique()
        index = {values.loosely(label): arm for label, arm in pairs.iter_rows()}
        parts = [
            _chances(each, [index.get(values.loosely(name), -1) for name in names], arms)
            for names, each in zip(labels, experiments, strict=True)
        ]
        of_received, every_arm = map(np.concatenate, zip(*parts, strict=True))
        findings = size_findings(arms, roles)
        if rare:
            message = (
                f"Left out, with under {FEWEST_ROWS} rows to compare with control: {listed(rare)}."
            )
            findings.append(new_finding("rare_arms", message))
        if arms.largest_amount:  # A log's own sizes may be the means of groups.
            tried = [each.arms.largest_amount or 0 for each in experiments]
            arms = replace(arms, largest_amount=max(arms.largest_amount, *tried))
        logged = LoggedChances(None, of_received, every_arm)
        return cls(replace(arms, received=received), logged, findings)


def _chances(experiment: Experiment, index: list[int], arms: Arms) -> tuple[Floats, Floats]:
    """The chance of the arm received, and of every arm. `index` places its arms among `arms`."""
    places = np.array(index)
    by_arm = experiment.chances @ (places[:, None] == np.arange(len(arms.labels)))
    by_arm /= by_arm.sum(1, keepdims=True).clip(1e-300)
    rows = np.arange(len(by_arm))
    own = experiment.arms.received
    logged_over_estimated = experiment.received_chance / experiment.chances[rows, own]
    return by_arm[rows, places[own]] * logged_over_estimated, by_arm


def _costs(experiments: Sequence[Experiment]) -> Floats | None:
    """[rows], with NaN for the logs that have no costs. None if no log has."""
    if all(each.cost is None for each in experiments):
        return None
    return np.concatenate(
        [np.full(len(each.y), np.nan) if each.cost is None else each.cost for each in experiments]
    )


def _units(about: pl.DataFrame) -> Integers:
    """[rows]: a code for each cluster, or else each user. A cluster's users stay in it."""
    cluster, user = pl.col("cluster"), pl.col("user")
    home = pl.when(user.is_not_null()).then(cluster.min().over("user"))
    name = pl.coalesce("cluster " + pl.coalesce(cluster, home), "user " + user)
    codes = about.select(name.rank("dense").cast(pl.Int64).fill_null(NO_UNIT))
    return codes.to_series().to_numpy()


def _numbered(log: Log) -> Log:
    """With units from 0 and no gaps, a row that has none being its own. None if every row is."""
    unit = log.unit
    assert unit is not None
    own = np.where(unit == NO_UNIT, unit.max() + 1 + np.arange(len(unit)), unit)
    codes = np.unique(own, return_inverse=True)[1]
    return replace(log, unit=codes if codes.max() + 1 < len(codes) else None)
