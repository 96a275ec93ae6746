"""A campaign log as arrays: who got which arm, what came of it, and what was known beforehand."""

import hashlib
from collections import Counter
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from idum import values
from idum.arrays import Floats, Integers, Matrix
from idum.encoder import Encoder
from idum.errors import IdumError, listed, quoted
from idum.export_columns import PREFIX, PROPENSITY, chance_column
from idum.features import Feature, describe
from idum.ids import user_ids
from idum.metrics.assessment import Assessment
from idum.tables import Table, find_column
from idum_training.arms import Arms, read_arms
from idum_training.audit.columns import useless
from idum_training.audit.finding import Finding
from idum_training.environments import Environments, read_environments
from idum_training.rows import Rows, Widened


@dataclass(frozen=True)
class Roles:
    """What the columns of a log are. Every column not named here is a feature."""

    treatment: str
    outcome: str
    control: str | int | None = None
    id: str | None = None
    environment: str | None = None
    propensity: str | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    keep: Sequence[str] = ()
    """Features that the audit must let through."""


@dataclass(frozen=True)
class Log:
    roles: Roles
    features: tuple[Feature, ...]
    x: Matrix
    arms: Arms
    y: Floats
    user: Integers | None = None
    """A code for each user, where some have several rows."""
    environments: Environments | None = None
    logged_chance: Floats | None = None
    logged_propensity: Floats | None = None
    """[rows, 1 + arms], from a campaign's export."""
    findings: list[Finding] = field(default_factory=list)

    @property
    def arm(self) -> Integers:
        return self.arms.received

    @property
    def categorical(self) -> list[bool]:
        return [feature.kind == "category" for feature in self.features]

    @property
    def confounders(self) -> tuple[Rows, list[bool]]:
        """The features, then the environment; and which of these columns are categories."""
        if self.environments is None:
            return self.x, self.categorical
        exact = self.environments.exact
        return Widened(self.x, exact[:, None]), [*self.categorical, not self.environments.ordered]

    def without(self, names: Collection[str]) -> Self:
        kept = [j for j, feature in enumerate(self.features) if feature.name not in names]
        if len(kept) == len(self.features):
            return self
        return replace(self, features=tuple(self.features[j] for j in kept), x=self.x[:, kept])

    def by_environment(self, assessment: Assessment) -> dict[str, Any] | None:
        if self.environments is None:
            return None
        return assessment.by_environment(self.environments.group, self.environments.names)

    def checksum(self) -> str:
        """Of the values that a model learns from, so the file's format does not matter."""
        digest = hashlib.sha256()
        for array in (self.x, self.arm, self.y):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def read_log(table: Table, roles: Roles, features: Sequence[Feature] | None = None) -> Log:
    """`features` are those of a trained model; without them, every free column becomes one."""
    roles = _spelled(table, roles)
    frame, findings = table.read(), []
    if table.blank_rows:
        findings.append(Finding("blank_rows", f"{table.blank_rows:,} blank rows were passed over."))
    arms = read_arms(frame[roles.treatment], values.label(roles.control))
    y = _filled(frame[roles.outcome], "Write 0 where nothing happened, or remove the row")
    if y.min() == y.max():
        raise IdumError(
            f"Column {quoted(roles.outcome)} is {y[0]:g} in every row: nothing to learn."
        )
    propensity = _exported_chances(frame, arms)
    # An export's own column is never a feature.
    if propensity is not None and roles.propensity is None:
        own = find_column(PREFIX + PROPENSITY, frame.columns) or find_column(
            PROPENSITY, frame.columns
        )
        roles = replace(roles, propensity=own)
    chance = None if roles.propensity is None else _chances(frame[roles.propensity])
    if propensity is not None:
        chance = propensity[np.arange(len(y)), arms.received]
    user = None
    if roles.id is not None:
        codes = user_ids(frame[roles.id]).rank("dense").to_numpy().astype(np.int64) - 1
        user = codes if codes.max() + 1 < len(codes) else None
    if features is None:
        features, left_out = _features(frame, roles)
        findings += left_out
    return Log(
        roles=replace(roles, control=arms.control),
        features=tuple(features),
        x=Encoder(features).frame(frame[[c for c in frame.columns if c not in _named(roles)]]),
        arms=arms,
        y=y,
        user=user,
        environments=None
        if roles.environment is None
        else read_environments(frame[roles.environment]),
        logged_chance=chance,
        logged_propensity=propensity,
        findings=findings,
    )


def _named(roles: Roles) -> list[str]:
    named = (roles.treatment, roles.outcome, roles.id, roles.environment, roles.propensity)
    return [name for name in named if name is not None]


def _spelled(table: Table, roles: Roles) -> Roles:
    """The roles, with each column as the table spells it."""
    spelled = Roles(
        treatment=table.column(roles.treatment),
        outcome=table.column(roles.outcome),
        control=roles.control,
        id=roles.id and table.column(roles.id),
        environment=roles.environment and table.column(roles.environment),
        propensity=roles.propensity and table.column(roles.propensity),
        ignore=[table.column(name) for name in roles.ignore],
        categorical=[table.column(name) for name in roles.categorical],
        keep=[table.column(name) for name in roles.keep],
    )
    if twice := [name for name, count in Counter(_named(spelled)).items() if count > 1]:
        raise IdumError(f"Column {listed(twice)} is given two roles. Name a column for each.")
    return spelled


def _features(frame: pl.DataFrame, roles: Roles) -> tuple[list[Feature], list[Finding]]:
    def read(column: pl.Series) -> Feature | Finding:
        feature = describe(column, column.name in roles.categorical)
        return (column.name not in roles.keep and useless(column, feature)) or feature

    taken = (*_named(roles), *roles.ignore)
    free = [c for c in frame if c.name not in taken and not c.name.startswith(PREFIX)]
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        described = list(pool.map(read, free))
    features = [each for each in described if isinstance(each, Feature)]
    findings = [each for each in described if isinstance(each, Finding)]
    if not features:
        reasons = "".join(f" {finding.message}" for finding in findings)
        raise IdumError(f"The log has no feature to tell users apart by.{reasons}")
    return features, findings


def _filled(column: pl.Series, cure: str) -> Floats:
    numbers = values.numbers(column)
    if len(gaps := np.flatnonzero(np.isnan(numbers))):
        problem = f"the value is missing ({len(gaps):,} are, in all). {cure}"
        raise values.at_row(column.name, int(gaps[0]) + 1, problem)
    return numbers


def _chances(column: pl.Series) -> Floats:
    chances = _filled(column, "Fill it in, or leave out --propensity")
    if len(wrong := np.flatnonzero((chances < 0) | (chances > 1))):
        problem = f"{chances[wrong[0]]:g} is not a probability between 0 and 1"
        raise values.at_row(column.name, int(wrong[0]) + 1, problem)
    return chances


def _exported_chances(frame: pl.DataFrame, arms: Arms) -> Floats | None:
    """Every arm's chance, given that the row got control or one of the arms that the log has."""
    every = [name for name in frame.columns if name.startswith(chance_column(""))]
    names = [find_column(chance_column(arm), every) for arm in arms.names]
    if None in names:
        return None
    columns = {name: _chances(frame[name]) for name in every}
    control = (1 - np.sum(list(columns.values()), 0)).round(12).clip(0)
    chances = np.column_stack([control, *(columns[name or ""] for name in names)])
    if len(wrong := np.flatnonzero(chances[np.arange(len(frame)), arms.received] == 0)):
        raise IdumError(
            f"Row {wrong[0] + 1:,} got an arm of which its {chance_column('')} columns "
            "give it no chance."
        )
    return chances / chances.sum(1, keepdims=True)
