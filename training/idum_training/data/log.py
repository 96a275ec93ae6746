"""A campaign log as arrays: who got which arm, what came of it, and what was known beforehand."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from idum.arrays import Floats, Indices, Integers, Matrix
from idum.errors import IdumError, quoted
from idum.features.encoder import Encoder
from idum.features.schema import Feature
from idum.metrics.assessment import Assessment
from idum.metrics.results import Finding, Stability
from idum.tables import Table, values
from idum.tables.ids import canonical_ids, user_ids
from idum_training.data.amounts import checked_amounts
from idum_training.data.arms import Arms, pooled_rows, read_arms, size_findings
from idum_training.data.columns import Column, choose_features, side_columns
from idum_training.data.costs import read_costs
from idum_training.data.environments import Environments, read_environments
from idum_training.data.finding import new_finding
from idum_training.data.fingerprints import Fingerprints, hash_rows
from idum_training.data.logged_chances import LoggedChances, filled, read_chances
from idum_training.data.roles import Roles
from idum_training.data.rows import Rows, Widened


@dataclass(frozen=True)
class Log:
    """A log as arrays. `x` is [rows, features], with NaN for a gap, and `y` is [rows]."""

    roles: Roles
    features: tuple[Feature, ...]
    x: Matrix
    arms: Arms
    y: Floats
    source_row: Indices
    """[rows]: each row's index in the table."""
    unit: Integers | None = None
    """[rows]: a code for each cluster, or for each user where some have several rows."""
    environments: Environments | None = None
    logged: LoggedChances | None = None
    side_columns: tuple[Column, ...] = ()
    """Columns that no model reads in full. They may still show how the offers were given out."""
    findings: list[Finding] = field(default_factory=list)
    relevance: Floats | None = None
    """[rows]: from 0 to 1, how much each row counts as evidence of today's effect. None is 1."""
    joined: bool = False
    """It is made of logs that were each audited alone. They are its environments."""
    inclusion: Floats | None = None
    """[rows]: where rows were thinned, the share of such users that was kept."""
    cost: Floats | None = None
    """[rows]: what each row's offer really cost, and NaN where that is not known."""

    @property
    def arm(self) -> Integers:
        """[rows]: the arm received. Control is 0."""
        return self.arms.received

    @property
    def categorical(self) -> list[bool]:
        return [feature.kind == "category" for feature in self.features]

    @property
    def columns(self) -> list[Column]:
        """The features, one by one."""
        return [
            Column(feature.name, cells, feature.kind == "category")
            for feature, cells in zip(self.features, self.x.T, strict=True)
        ]

    @property
    def reads_environment(self) -> bool:
        """The environment is one that later users also have, such as a region, and so a feature."""
        return any(feature.name == self.roles.environment for feature in self.features)

    @property
    def confounders(self) -> tuple[Rows, list[bool]]:
        """The features, then the environment; and which of these columns are categories."""
        if self.environments is None or self.reads_environment:
            return self.x, self.categorical
        exact = self.environments.exact
        return Widened(self.x, exact[:, None]), [*self.categorical, not self.environments.ordered]

    @property
    def typical(self) -> Indices | slice:
        """Rows that are a uniform sample of the users: all of them, unless they were thinned."""
        if self.inclusion is None:
            return slice(None)
        draws = np.random.default_rng(0).random(len(self.y))
        return np.flatnonzero(draws < self.inclusion.min() / self.inclusion)

    def without(self, names: Collection[str]) -> Self:
        """The same rows, without the features of these names."""
        kept = [j for j, feature in enumerate(self.features) if feature.name not in names]
        if len(kept) == len(self.features):
            return self
        return replace(self, features=tuple(self.features[j] for j in kept), x=self.x[:, kept])

    def shuffled(self) -> Self:
        """In the order of a hash of each row, so that nothing after depends on the file's order."""
        known: list[Any] = [
            self.arm,
            self.y,
            self.unit,
            self.environments and self.environments.exact,
            self.logged and self.logged.received,
        ]
        rest = np.column_stack([each for each in known if each is not None]).astype(np.float32)
        hashes = hash_rows(self.x) * np.uint64(3) + hash_rows(rest)
        # The cost only orders rows that are otherwise equal, so the uplift does not depend on it.
        return self.take(np.lexsort([hashes] if self.cost is None else [self.cost, hashes]))

    def take(self, rows: Indices | slice) -> Self:
        """These rows alone, in this order."""
        return replace(
            self,
            x=self.x[rows],
            arms=replace(self.arms, received=self.arm[rows]),
            y=self.y[rows],
            source_row=self.source_row[rows],
            unit=None if self.unit is None else self.unit[rows],
            environments=self.environments and self.environments.take(rows),
            logged=self.logged and self.logged.take(rows),
            side_columns=tuple(column.take(rows) for column in self.side_columns),
            relevance=None if self.relevance is None else self.relevance[rows],
            inclusion=None if self.inclusion is None else self.inclusion[rows],
            cost=None if self.cost is None else self.cost[rows],
        )

    def by_environment(self, assessment: Assessment) -> dict[str, Stability] | None:
        """An assessment's figures in each of this log's environments, if it has any."""
        if self.environments is None:
            return None
        return assessment.by_environment(self.environments.group, self.environments.names)

    def fingerprints(self) -> Fingerprints:
        """Hashes by which a later log can be checked for copies of these rows."""
        return Fingerprints.of_rows(self.features, self.x, self.arms, self.y)

    def checksum(self) -> str:
        """Of the values that a model learns from, so the file's format does not matter."""
        digest = hashlib.sha256()
        in_order = np.argsort(self.source_row)
        for array in (self.x, self.arm, self.y):
            for rows in np.array_split(in_order, 1 + len(in_order) // 50_000):
                digest.update(np.ascontiguousarray(array[rows]).data)
        return digest.hexdigest()


def read_log(table: Table, roles: Roles, features: Sequence[Feature] | None = None) -> Log:
    """Read and check a table's columns in their roles.

    `features` are those of a trained model; without them, every free column becomes one.
    """
    roles = roles.spelled_as_in(table)
    frame = table.read()
    findings = []
    if table.blank_rows:
        findings.append(
            new_finding("blank_rows", f"{table.blank_rows:,} blank rows were passed over.")
        )

    arms = read_arms(frame[roles.treatment], roles)
    y = filled(frame[roles.outcome], "Write 0 only where you know that nothing happened")
    if y.min() == y.max():
        raise IdumError(
            f"Column {quoted(roles.outcome)} is {y[0]:g} in every row: nothing to learn."
        )
    logged = read_chances(_with_pooled_chances(frame, arms, roles), arms, roles.propensity)
    roles = replace(
        roles,
        control=arms.control,
        propensity=logged.column if logged else None,
        amounts=checked_amounts(roles.amounts) if roles.amounts else None,
    )
    cost, of_costs = read_costs(frame, roles, arms.received > 0, y)
    unit = _units(frame, roles)
    environments = read_environments(frame[roles.environment]) if roles.environment else None
    if features is None:
        features, left_out = choose_features(frame, roles)
        findings += [*size_findings(arms, roles), *left_out]
    readable = [name for name in frame.columns if name not in {*roles.named} - {roles.environment}]
    return Log(
        roles=roles,
        features=tuple(features),
        x=Encoder(features).frame(frame[readable]),
        arms=arms,
        y=y,
        source_row=np.arange(len(y)),
        unit=unit,
        environments=environments,
        logged=logged,
        side_columns=side_columns(frame, roles, features),
        findings=[*findings, *of_costs],
        cost=cost,
    )


def _with_pooled_chances(frame: pl.DataFrame, arms: Arms, roles: Roles) -> pl.DataFrame:
    """A row of a rare size takes the usual chance of the size that it counts as.

    Under its own small chance, it would stand for thousands of that size's rows.
    """
    if roles.propensity is None or not (arms.grouped or arms.other_amounts):
        return frame
    if arms.grouped:
        raise IdumError(
            f"Column {quoted(roles.treatment)} has so many amounts that they are grouped, and "
            f"{quoted(roles.propensity)} does not give the chance of a group. Leave out "
            "--propensity, or group the amounts yourself and give each group's chance."
        )
    chances = filled(frame[roles.propensity], "Fill it in, or remove the row")
    for row in pooled_rows(frame[roles.treatment], arms):
        chances[row] = np.median(chances[arms.received == arms.received[row]])
    return frame.with_columns(pl.Series(roles.propensity, chances))


def _units(frame: pl.DataFrame, roles: Roles) -> Integers | None:
    """[rows]: a code for each cluster, else for each user. None if the rows are independent."""
    names = None if roles.id is None else canonical_ids(user_ids(frame[roles.id]))
    if roles.cluster is not None:
        names = values.labels(frame[roles.cluster])
        if names.has_nulls():
            row = names.is_null().arg_true()[0] + 1
            raise values.at_row(roles.cluster, row, "the cluster is missing. Fill it in")
    if names is None:
        return None
    codes = names.rank("dense").to_numpy().astype(np.int64) - 1
    return codes if codes.max() + 1 < len(codes) else None
