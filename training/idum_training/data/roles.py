"""What the user says of a log: which column is what, and how the offers were given out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Required, Self, TypedDict

from idum.errors import IdumError, listed
from idum.tables import Table, find_column
from idum.tables.export_columns import DISCOUNT


class _DesignRoles(TypedDict, total=False):
    """The keyword arguments that training and evaluation share."""

    control: str | int | None
    id: str | None
    environment: str | None
    propensity: str | None
    cost: str | None
    cluster: str | None
    randomised: bool | None


class TrainingRoles(_DesignRoles, total=False):
    """The keyword arguments of `train`, `compare` and `tune` that become `Roles`."""

    treatment: Required[str]
    outcome: Required[str]
    ignore: Sequence[str]
    categorical: Sequence[str]
    keep: Sequence[str]
    lower_is_better: bool
    amounts: Mapping[str, float | str] | None


class EvaluationRoles(_DesignRoles, total=False):
    """Those of `evaluate` and `compare_stored`. A column not named is found as in training."""

    treatment: str | None
    outcome: str | None


@dataclass(frozen=True)
class Roles:
    """Which column is what. Every column that is not named here is a feature."""

    treatment: str
    outcome: str
    control: str | int | None = None
    id: str | None = None
    environment: str | None = None
    propensity: str | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    keep: Sequence[str] = ()
    """Features that the leak checks and the screen must let through."""
    cluster: str | None = None
    """The unit, such as a store, whose users all got the same arm by one draw."""
    randomised: bool | None = None
    """True if offers were drawn at random, False if features chose them; None lets the log tell."""
    lower_is_better: bool = False
    amounts: Mapping[str, float | str] | None = None
    """The arms are sizes of one offer, with these amounts. It may name sizes that the log lacks."""
    cost: str | None = None
    """The discount that each row really cost."""

    @property
    def sign(self) -> int:
        """What a change in the outcome is multiplied by to give uplift."""
        return -1 if self.lower_is_better else 1

    @property
    def named(self) -> list[str]:
        """The columns that have one role each."""
        single = (self.treatment, self.outcome, self.id, self.environment, self.propensity)
        cluster = None if self.cluster == self.id else self.cluster
        return [name for name in (*single, cluster, self.cost) if name is not None]

    def among(self, columns: Sequence[str]) -> Self:
        """For one of several logs: the roles of those columns that it has, as it spells them.

        A campaign's export may hold the cost under a name of its own.
        """

        def one(name: str | None) -> str | None:
            return find_column(name, columns) if name else None

        def each(names: Sequence[str]) -> list[str]:
            return [found for name in names if (found := one(name))]

        return replace(
            self,
            id=one(self.id),
            environment=one(self.environment),
            propensity=one(self.propensity),
            cluster=one(self.cluster),
            cost=self.cost and (one(self.cost) or one(DISCOUNT)),
            ignore=each(self.ignore),
            categorical=each(self.categorical),
            keep=each(self.keep),
        )

    def spelled_as_in(self, table: Table) -> Self:
        """The same roles, with each name spelt as in the table's header."""
        spelled = replace(
            self,
            treatment=table.column(self.treatment),
            outcome=table.column(self.outcome),
            id=self.id and table.column(self.id),
            environment=self.environment and table.column(self.environment),
            propensity=self.propensity and table.column(self.propensity),
            cluster=self.cluster and table.column(self.cluster),
            cost=self.cost and table.column(self.cost),
            ignore=[table.column(name) for name in self.ignore],
            categorical=[table.column(name) for name in self.categorical],
            keep=[table.column(name) for name in self.keep],
        )
        if twice := [name for name, count in Counter(spelled.named).items() if count > 1]:
            raise IdumError(f"Column {listed(twice)} is given two roles. Name a column for each.")
        return spelled
